//! A real kube-apiserver on loopback, with upstream's CRDs, shared by the tests of one run.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use seedbed_testkit::{Lack, fetched, program, shared};
use serde_json::{Value, json};

use super::run;

/// Ends both servers and removes their files when its input closes, which the end of the test
/// process brings about however that comes.
const SUPERVISOR: &str = r#"
    "$ETCD" --data-dir=etcd --listen-client-urls="$CLIENTS" --advertise-client-urls="$CLIENTS" \
        --listen-peer-urls="$PEERS" >etcd.log 2>&1 &
    etcd=$!
    "$API_SERVER" --etcd-servers="$CLIENTS" --bind-address=127.0.0.1 --secure-port="$PORT" \
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
        --token-auth-file=tokens --service-cluster-ip-range=10.96.0.0/12 --allow-privileged \
        --service-account-issuer=test --service-account-key-file=account.key \
        --service-account-signing-key-file=account.key >api-server.log 2>&1 &
    read -r _
    kill -KILL $etcd $!
    wait
    rm -rf "$PWD"
"#;

pub(crate) struct ApiServer {
    kubectl: PathBuf,
    folder: PathBuf,
    port: u16,
    _supervisor: Child,
}

impl ApiServer {
    pub(crate) fn shared() -> Result<&'static Self, Lack> {
        static SERVER: OnceLock<ApiServer> = OnceLock::new();
        let programs = [
            fetched("etcd")?,
            fetched("kube-apiserver")?,
            fetched("kubectl")?,
            program("openssl")?,
        ];
        let crds = shared("upstream/crds")?;
        Ok(SERVER.get_or_init(|| {
            let server = Self::start(programs);
            let apply =
                ["apply", "--server-side", "--recursive", "--filename", &crds.to_string_lossy()];
            server.kubectl(&apply, "").expect("upstream's CRDs install");
            server.await_kinds();
            server
        }))
    }

    /// Strict server-side apply, as a dry run. It gives the objects back with their defaults.
    pub(crate) fn judge(&self, objects: &[Value]) -> Result<Vec<Value>, String> {
        let named = objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str());
        let namespaces = named.collect::<std::collections::BTreeSet<_>>().into_iter();
        let namespace =
            |name| json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        self.apply(&namespaces.map(namespace).collect::<Vec<_>>(), "none")?;
        self.apply(objects, "server")
    }

    /// Applies objects for good, so that a change to them can be judged.
    pub(crate) fn store(&self, objects: &[Value]) {
        self.apply(objects, "none").unwrap_or_else(|refusal| panic!("{refusal}"));
    }

    /// Installs each XRD's schema as a CRD, as Crossplane does, and waits until it is served.
    pub(crate) fn define(&self, definitions: &[Value]) {
        let crds: Vec<_> = definitions.iter().map(crd_of).collect();
        self.apply(&crds, "none").unwrap_or_else(|refusal| panic!("{refusal}"));
        self.await_kinds();
    }

    fn start([etcd, api_server, kubectl, openssl]: [PathBuf; 4]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder").keep();
        let key =
            run(Command::new(openssl).args(["genrsa", "2048"]), "").expect("openssl makes a key");
        std::fs::write(folder.join("account.key"), key).expect("the key is written");
        std::fs::write(folder.join("tokens"), "admin,admin,admin,system:masters")
            .expect("the token is written");
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let [clients, peers, port] =
            listeners.map(|listener| listener.local_addr().expect("it is bound").port());
        let supervisor = Command::new("sh")
            .args(["-c", SUPERVISOR])
            .current_dir(&folder)
            .envs([("ETCD", etcd), ("API_SERVER", api_server)])
            .env("CLIENTS", format!("http://127.0.0.1:{clients}"))
            .env("PEERS", format!("http://127.0.0.1:{peers}"))
            .env("PORT", port.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh starts");
        let server = Self { kubectl, folder, port, _supervisor: supervisor };
        let ready = (0..240).any(|_| {
            std::thread::sleep(Duration::from_millis(500));
            server.kubectl(&["get", "--raw", "/readyz"], "").is_ok()
        });
        assert!(ready, "{:?}", std::fs::read_to_string(server.folder.join("api-server.log")));
        server
    }

    fn await_kinds(&self) {
        let states = r#"--output=jsonpath={range .items[*]}{.status.conditions[?(@.type=="Established")].status},{end}"#;
        let established = (0..60).any(|_| {
            std::thread::sleep(Duration::from_millis(500));
            let listed = self.kubectl(&["get", "crds", states], "").expect("CRDs can be listed");
            listed.split_terminator(',').all(|state| state == "True")
        });
        assert!(established, "some CRD was never established");
    }

    fn apply(&self, objects: &[Value], dry_run: &str) -> Result<Vec<Value>, String> {
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let strict =
            ["apply", "--server-side", "--force-conflicts", "--validate=strict", "--output=json"];
        // Given a List, kubectl would fetch every schema and validate it too, which takes seconds.
        let stream: String = objects.iter().map(Value::to_string).collect();
        let answer = self.kubectl(
            &[&strict[..], &["--filename=-", &format!("--dry-run={dry_run}")]].concat(),
            &stream,
        )?;
        let answer: Value = serde_json::from_str(&answer).expect("kubectl writes JSON");
        Ok(answer["items"].as_array().cloned().unwrap_or_else(|| vec![answer]))
    }

    fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let mut kubectl = Command::new(&self.kubectl);
        kubectl.env("KUBECONFIG", "/dev/null").env("KUBECACHEDIR", self.folder.join("cache"));
        kubectl.args([
            "--token=admin",
            "--insecure-skip-tls-verify",
            &format!("--server=https://127.0.0.1:{}", self.port),
        ]);
        run(kubectl.args(arguments), input)
    }
}

/// Crossplane also adds its own fields under `spec.crossplane` and `status`.
fn crd_of(definition: &Value) -> Value {
    let spec = &definition["spec"];
    let versions =
        spec["versions"].as_array().expect("an XRD has versions").iter().map(|version| {
            let mut schema = version["schema"]["openAPIV3Schema"].clone();
            let open = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
            schema["properties"]["spec"]["properties"]["crossplane"] = open.clone();
            let status = &mut schema["properties"]["status"];
            status["type"] = "object".into();
            status["properties"]["conditions"] = json!({ "type": "array", "items": open });
            json!({
                "name": version["name"],
                "served": version["served"],
                "storage": version["referenceable"],
                "schema": { "openAPIV3Schema": schema },
            })
        });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": definition["metadata"]["name"] },
        "spec": {
            "group": spec["group"],
            "names": spec["names"],
            "scope": spec["scope"].as_str().unwrap_or("Namespaced"),
            "versions": versions.collect::<Vec<_>>(),
        },
    })
}
