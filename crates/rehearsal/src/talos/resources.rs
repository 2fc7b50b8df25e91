//! The COSI state behind `talosctl get`, holding the machine's links, its disks and one manifest.

use axum::extract::Request;
use axum::response::Response;
use prost::Message;
use serde_json::{Value, json};
use tonic::Status;

use super::{Node, grpc};
use crate::site::Hardware;

const DEFINITIONS: &str = "ResourceDefinitions.meta.cosi.dev";
const LINKS: &str = "LinkStatuses.net.talos.dev";
const MANIFESTS: &str = "Manifests.kubernetes.talos.dev";
const DISKS: &str = "Disks.block.talos.dev";

pub(super) async fn answer(node: &Node, path: &str, request: Request) -> Result<Response, Status> {
    let found = |resources: Vec<Resource>| {
        Ok(grpc::send(
            resources.into_iter().map(|resource| Found { resource: Some(resource) }).collect(),
        ))
    };
    match path {
        "/cosi.resource.State/List" => {
            found(list(node, &grpc::receive::<ListRequest>(request).await?.kind))
        }
        "/cosi.resource.State/Get" => {
            let GetRequest { kind, id } = grpc::receive(request).await?;
            let mut resources = list(node, &kind);
            resources.retain(|resource| {
                resource.metadata.as_ref().is_some_and(|metadata| metadata.id == id)
            });
            if resources.is_empty() {
                return Err(Status::not_found(format!("resource {kind}({id}) doesn't exist")));
            }
            found(resources)
        }
        _ => Err(Status::unimplemented(format!("{path} is not played"))),
    }
}

fn list(node: &Node, kind: &str) -> Vec<Resource> {
    let hardware = &node.machine.hardware;
    match kind {
        DEFINITIONS => vec![
            definition(LINKS, "network", &["link", "links", "linkstatus", "linkstatuses"]),
            definition(DISKS, "runtime", &["disk", "disks"]),
            definition(MANIFESTS, "controlplane", &["manifest", "manifests"]),
        ],
        LINKS => links(hardware),
        DISKS => disks(hardware),
        MANIFESTS if node.config().is_control_plane() => {
            let metadata = json!({"name": "kubeconfig-in-cluster", "namespace": "kube-system"});
            let data = json!({"kubeconfig": node.config().endpoint()});
            let objects = json!([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}]);
            vec![resource("controlplane", MANIFESTS, "11-kube-config-in-cluster", &objects)]
        }
        _ => Vec::new(),
    }
}

fn definition(kind: &str, namespace: &str, aliases: &[&str]) -> Resource {
    let spec = Definition {
        kind: kind.into(),
        default_namespace: namespace.into(),
        all_aliases: aliases.iter().map(|alias| (*alias).into()).collect(),
    };
    let mut resource = resource("meta", DEFINITIONS, &kind.to_lowercase(), &json!({}));
    resource.spec.get_or_insert_default().proto = spec.encode_to_vec();
    resource
}

/// With the virtual links that every node has, since a client must tell them from NICs.
fn links(hardware: &Hardware) -> Vec<Resource> {
    let link = |index: usize, medium, kind, address: &str, permanent: &str, is_up| {
        json!({
            "index": index, "type": medium, "linkIndex": 0, "hardwareAddr": address, "permanentAddr": permanent,
            "mtu": 1500, "operationalState": if is_up { "up" } else { "down" }, "kind": kind, "slaveKind": "",
            "linkState": is_up,
        })
    };
    let mut links = vec![
        ("lo", link(1, "loopback", "", "00:00:00:00:00:00", "", true)),
        ("bond0", link(2, "ether", "bond", "ba:d0:00:00:00:01", "", false)),
        ("dummy0", link(3, "ether", "dummy", "ba:d0:00:00:00:02", "", false)),
    ];
    for nic in &hardware.nics {
        let mut spec = link(links.len() + 1, "ether", "", &nic.mac_text(), &nic.mac_text(), true);
        spec["altNames"] = json!([nic.name_by_mac()]);
        spec["speedMbit"] = nic.megabits.unwrap_or(1000).into();
        links.push((&nic.name, spec));
    }
    links.sort_by_key(|(name, _)| *name);
    links.iter().map(|(name, spec)| resource("network", LINKS, name, spec)).collect()
}

/// With the loop device that holds Talos's own root.
fn disks(hardware: &Hardware) -> Vec<Resource> {
    let disk = |device: &str, size: u64, symlink: Option<&String>| {
        let id = device.trim_start_matches("/dev/");
        let pretty = if size < 1_000_000_000 {
            format!("{} MB", size / 1_000_000)
        } else {
            format!("{} GB", size / 1_000_000_000)
        };
        let mut spec = json!({
            "dev_path": device, "size": size, "pretty_size": pretty, "io_size": 512, "sector_size": 512,
            "readonly": id == "loop0", "cdrom": false,
        });
        if let Some(symlink) = symlink {
            spec["symlinks"] = json!([symlink]);
        }
        resource("runtime", DISKS, id, &spec)
    };
    let real =
        hardware.disks.iter().map(|drive| disk(&drive.device, drive.size, drive.symlink.as_ref()));
    [disk("/dev/loop0", 75_000_000, None)].into_iter().chain(real).collect()
}

fn resource(namespace: &str, kind: &str, id: &str, spec: &Value) -> Resource {
    let metadata = Metadata {
        namespace: namespace.into(),
        kind: kind.into(),
        id: id.into(),
        version: "1".into(),
        phase: "running".into(),
    };
    let yaml = serde_saphyr::to_string(spec).unwrap_or_default();
    Resource { metadata: Some(metadata), spec: Some(Spec { proto: Vec::new(), yaml }) }
}

// The messages below are from cosi-project/specification, `proto/v1alpha1`.

#[derive(Message)]
struct ListRequest {
    #[prost(string, tag = 2)]
    kind: String,
}

#[derive(Message)]
struct GetRequest {
    #[prost(string, tag = 2)]
    kind: String,
    #[prost(string, tag = 3)]
    id: String,
}

#[derive(Message)]
struct Found {
    #[prost(message, tag = 1)]
    resource: Option<Resource>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, tag = 1)]
    metadata: Option<Metadata>,
    #[prost(message, tag = 2)]
    spec: Option<Spec>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = 1)]
    namespace: String,
    #[prost(string, tag = 2)]
    kind: String,
    #[prost(string, tag = 3)]
    id: String,
    #[prost(string, tag = 4)]
    version: String,
    #[prost(string, tag = 6)]
    phase: String,
}

#[derive(Message)]
struct Spec {
    #[prost(bytes, tag = 1)]
    proto: Vec<u8>,
    #[prost(string, tag = 2)]
    yaml: String,
}

#[derive(Message)]
struct Definition {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(string, tag = 3)]
    default_namespace: String,
    #[prost(string, repeated, tag = 5)]
    all_aliases: Vec<String>,
}
