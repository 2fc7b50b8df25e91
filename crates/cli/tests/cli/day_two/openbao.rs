//! OpenBao's data, which lies on a disk that a restore empties.

use std::io::{Read, Write};

use serde_json::{Value, json};

use super::{interrupt, kubectl};
use crate::support::Lab;

fn call(request: &str, token: &str, body: &Value) -> Value {
    let (body, mut answer) = (body.to_string(), String::new());
    let mut server = std::net::TcpStream::connect("192.168.177.10:8200").expect("it listens");
    let head =
        format!("{request} HTTP/1.0\r\nX-Vault-Token: {token}\r\nContent-Length: {}", body.len());
    write!(server, "{head}\r\n\r\n{body}")
        .and_then(|()| server.read_to_string(&mut answer))
        .expect("it answers");
    serde_json::from_str(answer.split_once("\r\n\r\n").expect("it has a body").1).expect("JSON")
}

pub(crate) fn back_up_and_restore(lab: &Lab) {
    let secret = |method: &str, word: &str| {
        let proof = kubectl(lab, "platform", "create token --namespace=openbao admin");
        let login = call(
            "POST /v1/auth/kubernetes/login",
            "",
            &json!({ "role": "admin", "jwt": proof.trim() }),
        );
        let token = login["auth"]["client_token"].as_str().expect("it lets the admin in");
        call(&format!("{method} /v1/secret/data/app"), token, &json!({ "data": { "word": word } }))
    };
    secret("POST", "before");
    lab.seedbed("backup").ok().says("openbao");
    secret("POST", "after");
    interrupt(lab, "restore --yes", &["restore/openbao", "waiting"]);
    lab.seedbed("restore --yes --only openbao").ok();
    assert_eq!(secret("GET", "")["data"]["data"]["word"], "before");
}
