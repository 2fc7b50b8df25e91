//! What is rendered, judged by real programs wherever one exists.

mod argocd;
mod harvester;
mod router;
mod services;
mod support;
mod tenants;
mod whole;
