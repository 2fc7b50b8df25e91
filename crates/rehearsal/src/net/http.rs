//! HTTPS servers, and clients that take nothing from the environment.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use reqwest::{Certificate, Client};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::pki::Identity;

/// Serves on every address of the calling thread's host, until its runtime ends.
pub(crate) async fn listen(port: u16, tls: Arc<ServerConfig>, routes: Router) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    serve(listener.with_context(|| format!("cannot listen on port {port}"))?, tls, routes);
    Ok(())
}

pub(crate) fn serve(listener: TcpListener, tls: Arc<ServerConfig>, routes: Router) {
    tokio::spawn(accept(listener, tls, routes));
}

/// Takes connections until it is dropped.
pub(crate) async fn accept(listener: TcpListener, tls: Arc<ServerConfig>, routes: Router) {
    while let Ok((stream, _)) = listener.accept().await {
        serve_one(stream, tls.clone(), routes.clone());
    }
}

pub(crate) fn serve_one(stream: TcpStream, tls: Arc<ServerConfig>, routes: Router) {
    let _ = stream.set_nodelay(true);
    tokio::spawn(async move {
        if let Ok(stream) = TlsAcceptor::from(tls).accept(stream).await {
            let server = auto::Builder::new(TokioExecutor::new());
            let service = TowerToHyperService::new(routes);
            let _ = server.serve_connection(TokioIo::new(stream), service).await;
        }
    });
}

/// Whom a client believes.
#[derive(Clone, Copy)]
pub(crate) enum Trust<'a> {
    /// The authorities in this PEM text, which may hold none.
    Only(&'a str),
    Anyone,
}

pub(crate) fn client(trust: Trust<'_>, identity: Option<&Identity>) -> Result<Client> {
    let mut builder = Client::builder().no_proxy().connect_timeout(Duration::from_secs(5));
    builder = match trust {
        Trust::Only(pem) => builder.tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes())?),
        Trust::Anyone => builder.tls_danger_accept_invalid_certs(true),
    };
    if let Some(Identity { certificate, key }) = identity {
        builder = builder
            .identity(reqwest::Identity::from_pem(format!("{certificate}{key}").as_bytes())?);
    }
    Ok(builder.build()?)
}

/// Fetches a whole file, as firmware and installers do.
pub(crate) async fn download(url: &str) -> Result<Vec<u8>> {
    let request = client(Trust::Only(""), None)?.get(url).timeout(Duration::from_secs(15));
    Ok(request.send().await?.error_for_status()?.bytes().await?.into())
}
