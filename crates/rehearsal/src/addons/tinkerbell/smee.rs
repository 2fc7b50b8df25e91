//! The iPXE script that Smee makes from a Hardware (`smee/internal/ipxe/script`).

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use serde_json::Value;

use super::{HARDWARE, SERVER_PORT, Settings, interface};
use crate::json::Lenient;
use crate::kubernetes::Api;

pub(super) fn routes(api: Api, settings: Settings) -> Router {
    let serve = async move |Path(mac): Path<String>| {
        let hardware = api.list(HARDWARE).await.unwrap_or_default();
        let allowed = interface(&hardware, &mac).filter(|it| *it.at("/netboot/allowPXE") == true);
        allowed.map(|interface| script(interface, &settings)).ok_or(StatusCode::NOT_FOUND)
    };
    Router::new().route("/ipxe/script/{mac}/auto.ipxe", get(serve))
}

fn script(interface: &Value, settings: &Settings) -> String {
    let body = match ["/netboot/ipxe/url", "/netboot/ipxe/contents"].map(|at| interface.text(at)) {
        ["", ""] => hook(interface, settings),
        ["", contents] => contents.to_owned(),
        [url, _] => format!("chain --autofree {url}"),
    };
    format!("#!ipxe\n{body}\n")
}

fn hook(interface: &Value, Settings { public, osie, kernel, initrd }: &Settings) -> String {
    let mac = interface.text("/dhcp/mac");
    let architecture = interface.at("/dhcp/arch").as_str().unwrap_or("x86_64");
    format!(
        "kernel {osie}/{kernel}-{architecture} grpc_authority={public}:{SERVER_PORT} \
         worker_id={mac} hw_addr={mac} initrd={initrd}-{architecture}\n\
         initrd {osie}/{initrd}-{architecture}\n\
         boot"
    )
}
