//! Infisical (`backend/src/server`): universal auth and version 4 of its secrets, for one folder.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::pki;
use crate::record::locked;
use crate::world::World;

/// Where the mirror's server has it.
const PREFIX: &str = "/app.infisical.com";
/// The failed logins in a row that lock an identity, by default.
const LOCKOUT: u32 = 3;

pub(crate) struct Infisical {
    environment: String,
    path: String,
    client_id: String,
    client_secret: String,
    project: String,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    failures: u32,
    tokens: BTreeSet<String>,
    secrets: BTreeMap<String, String>,
}

/// The status, the error's name and its message.
type Refusal = (u16, &'static str, String);

pub(crate) fn routes() -> Router<Arc<World>> {
    Router::new().route(&format!("{PREFIX}/{{*path}}"), any(handle))
}

async fn handle(
    State(world): State<Arc<World>>,
    Query(query): Query<Value>,
    request: Parts,
    body: Bytes,
) -> Response {
    let Some(infisical) = &world.infisical else { return StatusCode::NOT_FOUND.into_response() };
    let input = serde_json::from_slice(&body).unwrap_or(query);
    let answer = if world.faults.once("infisical-limits") {
        Err((429, "RateLimitExceeded", "Rate limit exceeded. Please try again in 1 seconds".into()))
    } else if request.method == "POST" && path(&request) == "/api/v1/auth/universal-auth/login" {
        infisical.login(&input)
    } else {
        if world.faults.once("infisical-expires") {
            locked(&infisical.memory).tokens.clear();
        }
        infisical.secrets(&request, &input)
    };
    match answer {
        Ok(body) => Json(body).into_response(),
        Err((code, error, message)) => {
            world.record.console("infisical").say(format_args!("{code} {message}"));
            let body =
                json!({"reqId": "req-1", "statusCode": code, "error": error, "message": message});
            (StatusCode::from_u16(code).unwrap_or_default(), Json(body)).into_response()
        }
    }
}

fn path(request: &Parts) -> &str {
    request.uri.path().trim_start_matches(PREFIX)
}

impl Infisical {
    pub(crate) fn new((environment, path): &(String, String)) -> Self {
        Self {
            environment: environment.clone(),
            path: path.clone(),
            client_id: pki::token(),
            client_secret: pki::token(),
            project: pki::token(),
            memory: Mutex::default(),
        }
    }

    /// What its owner would have exported.
    pub(crate) fn variables(&self, mirror: &str) -> [(&'static str, String); 4] {
        [
            ("INFISICAL_API_URL", format!("{mirror}{PREFIX}")),
            ("INFISICAL_CLIENT_ID", self.client_id.clone()),
            ("INFISICAL_CLIENT_SECRET", self.client_secret.clone()),
            ("INFISICAL_PROJECT_ID", self.project.clone()),
        ]
    }

    fn login(&self, input: &Value) -> Result<Value, Refusal> {
        let mut memory = locked(&self.memory);
        let refuse = |message: &str| Err((401, "UnauthorizedError", message.to_owned()));
        if input["clientId"] != self.client_id {
            return refuse("Invalid credentials");
        }
        if memory.failures >= LOCKOUT {
            return refuse(
                "This identity auth method is temporarily locked, please try again later",
            );
        }
        if input["clientSecret"] != self.client_secret {
            memory.failures += 1;
            return refuse("Invalid credentials");
        }
        let token = pki::token();
        memory.failures = 0;
        memory.tokens.insert(token.clone());
        Ok(
            json!({"accessToken": token, "expiresIn": 7200, "accessTokenMaxTTL": 7200, "tokenType": "Bearer"}),
        )
    }

    fn secrets(&self, request: &Parts, input: &Value) -> Result<Value, Refusal> {
        let mut memory = locked(&self.memory);
        let missing = |what: &str| Err((404, "NotFound", format!("{what} not found")));
        let Some(name) = path(request).strip_prefix("/api/v4/secrets") else {
            return missing("Route");
        };
        let bearer = request.headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
        if !bearer.is_some_and(|it| memory.tokens.contains(it.trim_start_matches("Bearer "))) {
            return Err((
                403,
                "TokenError",
                "Your token has expired. Please re-authenticate.".into(),
            ));
        }
        if input["projectId"] != self.project {
            return missing("Project");
        }
        let path = input.text("/secretPath").trim_matches('/');
        if input["environment"] != self.environment || path != self.path.trim_matches('/') {
            return missing("Folder");
        }
        let shown = |(key, value): (&String, &String)| json!({"secretKey": key, "secretValue": value, "secretValueHidden": false});
        let name = name.trim_start_matches('/').to_owned();
        match (request.method.as_str(), memory.secrets.contains_key(&name)) {
            ("GET", _) if name.is_empty() => Ok(
                json!({"secrets": memory.secrets.iter().map(shown).collect::<Vec<_>>(), "imports": []}),
            ),
            ("POST", true) => Err((400, "BadRequest", "Secret already exist".into())),
            ("POST", false) | ("PATCH", true) => {
                let given = input.text("/secretValue");
                let value = given.trim().to_owned() + if given.ends_with('\n') { "\n" } else { "" };
                let answer = json!({"secret": shown((&name, &value))});
                memory.secrets.insert(name, value);
                Ok(answer)
            }
            ("DELETE", true) => {
                let value = memory.secrets.remove(&name).unwrap_or_default();
                Ok(json!({"secret": shown((&name, &value))}))
            }
            _ => missing("Secret"),
        }
    }
}
