//! What is served, and to whom.

use std::convert::Infallible;

use axum::Router;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::StreamExt;
use tokio::sync::watch;

use crate::{Workbench, feed};

const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 12] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/page.css", CSS, include_str!("../page/page.css")),
    ("/addresses.js", SCRIPT, include_str!("../page/addresses.js")),
    ("/capacity.js", SCRIPT, include_str!("../page/capacity.js")),
    ("/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/findings.js", SCRIPT, include_str!("../page/findings.js")),
    ("/frame.js", SCRIPT, include_str!("../page/frame.js")),
    ("/page.js", SCRIPT, include_str!("../page/page.js")),
    ("/run.js", SCRIPT, include_str!("../page/run.js")),
    ("/timeline.js", SCRIPT, include_str!("../page/timeline.js")),
    ("/topology.js", SCRIPT, include_str!("../page/topology.js")),
];

/// With no trusted type allowed, the browser refuses to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) fn routes(workbench: Workbench, stopping: watch::Receiver<bool>) -> Router {
    let files = FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get(([(header::CONTENT_TYPE, kind)], text)))
    });
    let stream = async move || {
        let events = feed::messages(workbench, stopping).map(|(name, message)| {
            Ok::<_, Infallible>(Event::default().event(name).data(message.to_string()))
        });
        Sse::new(events).keep_alive(KeepAlive::default())
    };
    let stylesheet = ([(header::CONTENT_TYPE, CSS)], seedbed_render::diagram::stylesheet());
    files
        .route("/diagram.css", get(stylesheet))
        .route("/stream", get(stream))
        .layer(middleware::from_fn(guard))
}

async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let response = if !host.is_some_and(is_loopback) {
        (StatusCode::FORBIDDEN, "This page answers only as 127.0.0.1 or localhost.\n")
            .into_response()
    } else if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let allowed = [(header::ALLOW, "GET, HEAD")];
        (StatusCode::METHOD_NOT_ALLOWED, allowed, "This page is read-only.\n").into_response()
    } else {
        next.run(request).await
    };
    (HEADERS, response).into_response()
}

/// Another site can point a name of its own at loopback, but cannot be called one of these. Any
/// port will do, since a tunnel may change it.
fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|ours| name.eq_ignore_ascii_case(ours))
}
