//! A boot order, and the iPXE script that carries it out.

/// What a machine boots from the network.
#[derive(Clone, Default)]
pub struct BootOrder {
    /// The name of a file in the machine's [`Payload`](crate::Payload).
    pub kernel: String,
    /// Names of its files or documents, in the order that the kernel unpacks them.
    pub initrds: Vec<String>,
    /// One word each. The `initrd=` arguments that UEFI needs are added.
    pub arguments: Vec<String>,
}
