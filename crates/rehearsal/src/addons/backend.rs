//! How a played program is reached: a port on its machine, published for a Service.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use axum::Router;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::Pod;
use crate::json::Lenient;
use crate::kubernetes::{View, path_in};

pub(super) const SERVICES: &str = "/api/v1/services";
const SLICES: &str = "/apis/discovery.k8s.io/v1/endpointslices";

impl Pod {
    /// The address of its machine.
    pub(super) fn address(&self) -> Result<Ipv4Addr> {
        self.machine.ports.addresses().first().copied().context("the node has no address")
    }

    /// Sends a Service's calls to a listener.
    pub(super) async fn publish(
        &self,
        namespace: &str,
        service: &str,
        listener: &TcpListener,
    ) -> Result<()> {
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [self.address()?]}],
            "ports": [{"port": listener.local_addr()?.port()}],
        });
        self.api
            .apply(&path_in(SLICES, namespace, service), &slice, "endpoints", false)
            .await
            .map(drop)
    }

    /// Answers for each Service that selects it. Returns only if that fails.
    pub(super) async fn serve(&self, port: u16, routes: Router) -> Result<()> {
        let listener = TcpListener::bind((self.address()?, port)).await?;
        let labels = self.workload.at("/spec/template/metadata/labels");
        let namespace = self.workload.namespace();
        let selects = |service: &Value| {
            let selector = service.at("/spec/selector");
            service.namespace() == namespace
                && selector.is_object()
                && crate::json::contains(labels, selector)
        };
        // A chart's Services may come after its workloads.
        loop {
            let view = self.cache.view();
            let services = view.list(SERVICES).await?;
            let services: Vec<_> = services.iter().filter(|it| selects(it)).collect();
            for service in &services {
                self.publish(namespace, service.name(), &listener).await?;
            }
            if !services.is_empty() {
                return Ok(axum::serve(listener, routes).await?);
            }
            view.changed().await;
        }
    }
}

/// Where a Service's calls go.
pub(super) async fn endpoint(view: &View, namespace: &str, service: &str) -> Result<SocketAddr> {
    let slice = view.get(SLICES, namespace, service).await?.context("no healthy upstream")?;
    Ok(format!("{}:{}", slice.text("/endpoints/0/addresses/0"), slice.at("/ports/0/port"))
        .parse()?)
}
