//! The messages of Talos's `machine.proto` and `common.proto` that are played, and their transport.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{TryStreamExt, stream};
use prost::Message;
use tonic::codec::{Codec, EncodeBody, SingleMessageCompressionOverride};
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

/// Reads a call's one request.
pub(super) async fn receive<T: Message + Default + 'static>(request: Request) -> Result<T, Status> {
    receive_all(request).await?.pop().ok_or_else(|| Status::internal("missing request message"))
}

/// Reads a call's stream of requests to its end.
pub(super) async fn receive_all<T: Message + Default + 'static>(
    request: Request,
) -> Result<Vec<T>, Status> {
    let decoder = ProstCodec::<(), T>::default().decoder();
    Streaming::new_request(decoder, request.into_body(), None, None).try_collect().await
}

/// Answers a call. On the wire, a unary answer is a stream of one.
pub(super) fn send<T: Message + 'static>(messages: Vec<T>) -> Response {
    let encoder = ProstCodec::<T, ()>::default().encoder();
    let messages = stream::iter(messages.into_iter().map(Ok));
    let body = EncodeBody::new_server(
        encoder,
        messages,
        None,
        SingleMessageCompressionOverride::default(),
        None,
    );
    ([(header::CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
}

/// The envelope of every unary answer: one encoded message for each node.
#[derive(Message)]
pub(super) struct Messages {
    #[prost(bytes, repeated, tag = 1)]
    pub messages: Vec<Vec<u8>>,
}

/// The first field of each node's message, which apid fills in when it proxies.
#[derive(Message)]
pub(super) struct Proxied {
    #[prost(message, tag = 1)]
    pub metadata: Option<Metadata>,
}

#[derive(Message)]
pub(super) struct Metadata {
    #[prost(string, tag = 1)]
    pub hostname: String,
    #[prost(string, tag = 2)]
    pub error: String,
    #[prost(message, tag = 3)]
    pub status: Option<RpcStatus>,
}

#[derive(Message)]
pub(super) struct RpcStatus {
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(string, tag = 2)]
    pub message: String,
}

#[derive(Message)]
pub(super) struct Data {
    #[prost(bytes, tag = 2)]
    pub bytes: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Version {
    #[prost(message, tag = 2)]
    pub version: Option<VersionInfo>,
    #[prost(message, tag = 3)]
    pub platform: Option<PlatformInfo>,
}

#[derive(Message)]
pub(super) struct VersionInfo {
    #[prost(string, tag = 1)]
    pub tag: String,
    #[prost(string, tag = 5)]
    pub os: String,
    #[prost(string, tag = 6)]
    pub arch: String,
}

#[derive(Message)]
pub(super) struct PlatformInfo {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub mode: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(super) enum Mode {
    Reboot = 0,
    Auto = 1,
    NoReboot = 2,
    Staged = 3,
    Try = 4,
}

#[derive(Message)]
pub(super) struct ApplyConfigurationRequest {
    #[prost(bytes, tag = 1)]
    pub data: Vec<u8>,
    #[prost(enumeration = "Mode", tag = 4)]
    pub mode: i32,
    #[prost(bool, tag = 5)]
    pub dry_run: bool,
}

#[derive(Message)]
pub(super) struct ApplyConfiguration {
    #[prost(enumeration = "Mode", tag = 3)]
    pub mode: i32,
    #[prost(string, tag = 4)]
    pub mode_details: String,
}

#[derive(Message)]
pub(super) struct EtcdMembers {
    #[prost(string, repeated, tag = 2)]
    pub legacy_members: Vec<String>,
    #[prost(message, repeated, tag = 3)]
    pub members: Vec<EtcdMember>,
}

#[derive(Message)]
pub(super) struct EtcdMember {
    #[prost(uint64, tag = 2)]
    pub id: u64,
    #[prost(string, tag = 3)]
    pub hostname: String,
    #[prost(string, repeated, tag = 4)]
    pub peer_urls: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    pub client_urls: Vec<String>,
    #[prost(bool, tag = 6)]
    pub is_learner: bool,
}

#[derive(Message)]
pub(super) struct EtcdForfeitLeadership {
    #[prost(string, tag = 2)]
    pub member: String,
}

#[derive(Message)]
pub(super) struct ResetRequest {
    #[prost(bool, tag = 1)]
    pub graceful: bool,
    #[prost(bool, tag = 2)]
    pub reboot: bool,
    #[prost(message, repeated, tag = 3)]
    pub partitions: Vec<ResetPartitionSpec>,
}

#[derive(Message)]
pub(super) struct ResetPartitionSpec {
    #[prost(string, tag = 1)]
    pub label: String,
}

#[derive(Message)]
pub(super) struct BootstrapRequest {
    #[prost(bool, tag = 1)]
    pub recover_etcd: bool,
}

#[derive(Message)]
pub(super) struct EtcdRemoveMemberByIdRequest {
    #[prost(uint64, tag = 1)]
    pub member_id: u64,
}

#[derive(Message)]
pub(super) struct ReadRequest {
    #[prost(string, tag = 1)]
    pub path: String,
}

#[derive(Message)]
pub(super) struct UpgradeRequest {
    #[prost(string, tag = 1)]
    pub image: String,
    #[prost(bool, tag = 4)]
    pub force: bool,
}

#[derive(Message)]
pub(super) struct Upgrade {
    #[prost(string, tag = 2)]
    pub ack: String,
}

#[derive(Message)]
pub(super) struct ServiceList {
    #[prost(message, repeated, tag = 2)]
    pub services: Vec<ServiceInfo>,
}

/// `talosctl` needs the last two to be there, if only empty.
#[derive(Message)]
pub(super) struct ServiceInfo {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, tag = 2)]
    pub state: String,
    #[prost(message, tag = 3)]
    pub events: Option<()>,
    #[prost(message, tag = 4)]
    pub health: Option<()>,
}
