//! A service account on Harvester for a program that runs elsewhere.

use serde_json::{Value, json};

use crate::harvester::NAMESPACE;
use crate::manifest::Manifest;

const GROUP: &str = "rbac.authorization.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[derive(Clone, Copy)]
pub(crate) struct Account(pub(crate) &'static str);

impl Account {
    /// The account, and the Secret that Kubernetes fills with its token.
    pub(crate) fn with_token(self, secret: &str) -> [Manifest; 2] {
        [
            Manifest::new("v1", "ServiceAccount", self.0).namespace(NAMESPACE),
            Manifest::new("v1", "Secret", secret)
                .namespace(NAMESPACE)
                .annotation("kubernetes.io/service-account.name", self.0)
                .field("type", "kubernetes.io/service-account-token"),
        ]
    }

    /// A role, and a binding of the same name that gives it to the account.
    pub(crate) fn grant(
        self,
        (role, binding): (&'static str, &'static str),
        name: &str,
        rules: &[Value],
    ) -> [Manifest; 2] {
        let subject = json!({ "kind": "ServiceAccount", "name": self.0, "namespace": NAMESPACE });
        [
            Manifest::new(RBAC, role, name).field("rules", rules),
            Manifest::new(RBAC, binding, name)
                .field("roleRef", json!({ "apiGroup": GROUP, "kind": role, "name": name }))
                .field("subjects", [subject]),
        ]
    }
}

pub(crate) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({ "apiGroups": [group], "resources": resources, "verbs": verbs })
}
