//! Asks one of the lab's own web servers for a page.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::{Certificate, Client, StatusCode, redirect};

/// The status of `https://HOST/PATH`, asked at `address` whatever DNS says. Only `authority`, in
/// PEM, is trusted.
pub async fn status(
    address: Ipv4Addr,
    host: &str,
    path: &str,
    authority: &[u8],
) -> Result<StatusCode> {
    let client = Client::builder()
        .no_proxy()
        .timeout(Duration::from_secs(10))
        .redirect(redirect::Policy::none())
        .resolve(host, (address, 443).into())
        .tls_certs_only(Certificate::from_pem_bundle(authority)?)
        .build()?;
    let answer = client.get(format!("https://{host}{path}")).send().await;
    Ok(answer.map_err(|error| anyhow!("{}", anyhow::Error::from(error).root_cause()))?.status())
}
