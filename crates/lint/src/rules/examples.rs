//! The surroundings that rules' examples share.

macro_rules! vlan_config {
    ($name:literal, $network:literal, $uplink:literal $(, $more:literal)?) => {
        concat!(
            "---\napiVersion: network.harvesterhci.io/v1beta1\nkind: ClusterNetwork\n",
            "metadata: {name: ", $network, "}\n",
            $crate::rules::vlan_config!(only $name, $network, $uplink $(, $more)?),
        )
    };
    (only $name:literal, $network:literal, $uplink:literal $(, $more:literal)?) => {
        concat!(
            "---\napiVersion: network.harvesterhci.io/v1beta1\nkind: VlanConfig\n",
            "metadata: {name: ", $name, "}\n",
            "spec:\n  clusterNetwork: ", $network, "\n  uplink: ", $uplink, "\n", $($more)?
        )
    };
}

macro_rules! network_example {
    ($config:literal $(, $metadata:literal)?) => {
        concat!(
            "---\napiVersion: k8s.cni.cncf.io/v1\nkind: NetworkAttachmentDefinition\n",
            "metadata:\n  name: lan\n  namespace: default\n", $($metadata,)?
            "spec:\n  config: '", $config, "'\n",
        )
    };
}

macro_rules! setting_example {
    ($name:literal, $value:literal) => {
        concat!(
            "---\napiVersion: harvesterhci.io/v1beta1\nkind: Setting\n",
            "metadata: {name: ",
            $name,
            "}\nvalue: '",
            $value,
            "'\n",
        )
    };
}

macro_rules! image_example {
    ($spec:literal) => {
        $crate::rules::image!("{name: debian}", $spec)
    };
    ($metadata:literal, $spec:literal) => {
        concat!(
            "---\napiVersion: harvesterhci.io/v1beta1\nkind: VirtualMachineImage\n",
            "metadata: ",
            $metadata,
            "\nspec:\n",
            $spec,
        )
    };
}

macro_rules! storage_class_example {
    ($name:literal, $rest:literal) => {
        concat!(
            "---\napiVersion: storage.k8s.io/v1\nkind: StorageClass\n",
            "provisioner: driver.longhorn.io\nmetadata:\n  name: ",
            $name,
            "\n",
            $rest,
        )
    };
}

macro_rules! claim_example {
    ($class:literal, $access:literal $(, $metadata:literal)?) => {
        concat!(
            "---\napiVersion: v1\nkind: PersistentVolumeClaim\n",
            "metadata:\n  name: root\n", $($metadata,)?
            "spec:\n  storageClassName: ", $class, "\n  accessModes: [", $access, "]\n",
            "  volumeMode: Block\n  resources: {requests: {storage: 20Gi}}\n",
        )
    };
}

/// A VM, with lines added to its metadata, its devices, its domain or its instance's spec.
macro_rules! vm {
    (
        $(name: $name:literal,)? $(metadata: $metadata:literal $(,)?)?
        $(devices: $($devices:literal)+ $(,)?)? $(domain: $($domain:literal)+ $(,)?)?
        $(spec: $($spec:literal)+ $(,)?)?
    ) => {
        concat!(
            "---\napiVersion: kubevirt.io/v1\nkind: VirtualMachine\n",
            "metadata:\n  name: web", $($name,)? "\n", $($metadata,)?
            "spec:\n  runStrategy: RerunOnFailure\n  template:\n    spec:\n      domain:\n",
            "        memory: {guest: 4Gi}\n",
            "        devices:", $crate::rules::vm!(@devices $($($devices)+)?),
            $($($domain,)+)? $($($spec,)+)?
        )
    };
    (@devices) => { " {}\n" };
    (@devices $($devices:literal)+) => { concat!("\n", $($devices),+) };
}

/// The first node's config, with lines added at the end of `install`.
macro_rules! install_config {
    ($more:literal) => {
        $crate::rules::install_config!("{interfaces: [{name: eno1}], method: dhcp}", $more)
    };
    ($interface:literal, $more:literal) => {
        concat!(
            "---\nscheme_version: 1\ntoken: a-long-random-phrase\n",
            "os: {hostname: node-1, password: change-me, dns_nameservers: [10.0.0.1]}\n",
            "install:\n  mode: create\n  vip: 10.0.0.10\n  vip_mode: static\n",
            "  device: /dev/nvme0n1\n  iso_url: http://10.0.0.5/harvester.iso\n",
            "  management_interface: ",
            $interface,
            "\n",
            $more,
        )
    };
    (join $url:literal, $token:literal, $hostname:literal) => {
        concat!(
            "---\nscheme_version: 1\nserver_url: ",
            $url,
            "\ntoken: ",
            $token,
            "\n",
            "os: {hostname: ",
            $hostname,
            ", password: change-me}\n",
            "install:\n  mode: join\n",
            "  device: /dev/nvme0n1\n  iso_url: http://10.0.0.5/harvester.iso\n",
            "  management_interface: {interfaces: [{name: eno1}], method: dhcp}\n",
        )
    };
}

pub(crate) use {
    claim_example, image_example, install_config, network_example, setting_example,
    storage_class_example, vlan_config, vm,
};
