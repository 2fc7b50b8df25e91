//! When certificates expire: those in a kubeconfig, and the one that a server shows.

use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::Client;
use reqwest::tls::TlsInfo;
use secrecy::SecretString;

use crate::kubernetes::read_kubeconfig;

/// That of the authority which a kubeconfig trusts, if it names one.
pub fn authority_expiry(kubeconfig: &SecretString) -> Result<Option<Timestamp>> {
    let clusters = read_kubeconfig(kubeconfig)?.clusters;
    let data = clusters.into_iter().find_map(|named| named.cluster?.certificate_authority_data);
    data.as_deref().map(encoded_expiry).transpose()
}

/// That of the certificate with which a kubeconfig logs in, if it does so.
pub fn login_expiry(kubeconfig: &SecretString) -> Result<Option<Timestamp>> {
    let users = read_kubeconfig(kubeconfig)?.auth_infos;
    let data = users.into_iter().find_map(|named| named.auth_info?.client_certificate_data);
    data.as_deref().map(encoded_expiry).transpose()
}

/// That of the certificate which an HTTPS server shows. Nothing is trusted, and nothing is told.
pub async fn served_expiry(server: SocketAddrV4) -> Result<Timestamp> {
    let client = Client::builder().no_proxy().timeout(Duration::from_secs(5));
    let client = client.tls_danger_accept_invalid_certs(true).tls_info(true).build()?;
    let answer = client.head(format!("https://{server}/")).send().await?;
    let shown = answer.extensions().get::<TlsInfo>().and_then(TlsInfo::peer_certificate);
    expiry(shown.context("it shows no certificate")?)
}

fn encoded_expiry(base64: &str) -> Result<Timestamp> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(&BASE64_STANDARD.decode(base64)?)
        .ok()
        .context("a certificate is not in PEM")?;
    expiry(&pem.contents)
}

fn expiry(der: &[u8]) -> Result<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der)?;
    // "Never" is written as the last second of 9999, which is past the end of a `Timestamp`.
    Ok(Timestamp::from_second(certificate.validity().not_after.timestamp())
        .unwrap_or(Timestamp::MAX))
}
