//! A VM's memory and processors, which Harvester rewrites from its limits before KubeVirt looks.

use seedbed_source::{Rule, Severity};

use super::vm_start::VMS;
use super::{Check, Findings, vm};
use crate::cluster::Cluster;
use crate::format;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] =
    &[VM_WITHOUT_MEMORY, INVALID_VM_MEMORY, RESOURCE_OVER_LIMIT, INVALID_CPU_TOPOLOGY];

const MIB: f64 = 1_048_576.0;
const HOTPLUG: &str = "harvesterhci.io/enableCPUAndMemoryHotplug";

const VM_WITHOUT_MEMORY: Check = Check {
    rule: Rule {
        name: "vm-without-memory",
        severity: Severity::Error,
        explanation: "Finds a VM with neither a memory limit nor guest memory.\n\n\
            A request alone is enough for KubeVirt, but Harvester refuses the VM.",
        bad: "\
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: web}
spec:
  runStrategy: RerunOnFailure
  template: {spec: {domain: {resources: {requests: {memory: 4Gi}}, devices: {}}}}
",
        good: vm!(domain: "        resources: {limits: {memory: 4Gi}}\n"),
    },
    kinds: &[Kind::Vm],
    run: vm_without_memory,
};

fn vm_without_memory(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let domain = vm.instance().key("domain");
    let unset = |path| !domain.get(path).exists() || domain.get(path).quantity() == Some(0.0);
    if domain.exists()
        && unset("memory.guest")
        && unset("resources.limits.memory")
        && cluster.version.requires_vm_memory()
    {
        let request = domain.get("resources.requests.memory");
        out.at(request.span, "this VM has neither a memory limit nor guest memory").help(format!(
            "set `resources.limits.memory` to `{}`",
            request.text().unwrap_or("4Gi")
        ));
    }
}

const INVALID_VM_MEMORY: Check = Check {
    rule: Rule {
        name: "invalid-vm-memory",
        severity: Severity::Error,
        explanation: "Finds memory sizes that leave the guest under 10Mi, or do not fit \
            together.\n\n\
            The guest gets the limit less the `reservedMemory` annotation. A size with no unit \
            is bytes, and `m` is thousandths of one. Harvester refuses the VM.",
        bad: vm!(domain: "        resources: {limits: {memory: 4096}}\n"),
        good: vm!(domain: "        resources: {limits: {memory: 4096Mi}}\n"),
    },
    kinds: VMS,
    run: invalid_vm_memory,
};

fn invalid_vm_memory(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let domain = vm.instance().key("domain");
    let (limit, guest) = (domain.get("resources.limits.memory"), domain.get("memory.guest"));
    let size = if limit.exists() { limit } else { guest };
    let Some(bytes) = size.quantity().filter(|bytes| *bytes != 0.0) else { return };
    if bytes < 10.0 * MIB {
        return out
            .at(size.span, format!("{} of memory is less than 10Mi", size.describe()))
            .help("give it a unit, as in `4096Mi` or `4Gi`");
    }
    let page = domain.get("memory.hugepages.pageSize");
    if let Some(page_bytes) = page.text().map(format::quantity)
        && !page_bytes.is_some_and(|page| page > 0.0 && page <= bytes)
    {
        out.at(page.span, format!("{} is not a page size that fits the memory", page.describe()))
            .related(size.span, "the memory")
            .help("write `2Mi`");
    }
    let reserved = vm.annotation("harvesterhci.io/reservedMemory");
    if vm.kind != Kind::Vm || !limit.exists() || reserved.text().is_none() {
        return;
    }
    let fault = match reserved.quantity() {
        None => "is not a quantity",
        Some(reserved) if reserved < 0.0 => "is negative",
        Some(reserved) if bytes - reserved < 10.0 * MIB => "leaves the guest less than 10Mi",
        Some(_) if has_hotplug(vm) && guest.quantity().is_some_and(|guest| guest > bytes) => {
            "and the guest's memory are over the limit"
        }
        Some(_) => return,
    };
    out.at(reserved.span, format!("the reserved memory {} {fault}", reserved.describe()))
        .related(limit.span, "the limit")
        .help("reserve a small part of the limit, such as `256Mi`, or remove the annotation");
}

const RESOURCE_OVER_LIMIT: Check = Check {
    rule: Rule {
        name: "resource-over-limit",
        severity: Severity::Warning,
        explanation: "Finds a request or guest memory that is above its limit.\n\n\
            Harvester works both out from the limit and overwrites them, so the VM gets less \
            than the file says.",
        bad: vm!(domain: "        resources: {limits: {memory: 2Gi}}\n"),
        good: vm!(domain: "        resources: {limits: {memory: 4Gi}}\n"),
    },
    kinds: VMS,
    run: resource_over_limit,
};

fn resource_over_limit(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let domain = vm.instance().key("domain");
    let note = match vm.kind {
        Kind::Vm => "Harvester overwrites it with a value that it works out from the limit",
        _ => "KubeVirt refuses a request above its limit, and kills a guest that passes it",
    };
    for (path, resource) in [
        ("memory.guest", "memory"),
        ("resources.requests.memory", "memory"),
        ("resources.requests.cpu", "cpu"),
    ] {
        let (value, limit) = (domain.get(path), domain.get("resources.limits").key(resource));
        if value.quantity().zip(limit.quantity()).is_some_and(|(a, b)| a > b && b > 0.0) {
            out.at(value.span, format!("`{path}` is above its limit"))
                .related(limit.span, "the limit")
                .note(note)
                .help(format!("raise the limit to {}", value.describe()));
        }
    }
}

const INVALID_CPU_TOPOLOGY: Check = Check {
    rule: Rule {
        name: "invalid-cpu-topology",
        severity: Severity::Error,
        explanation: "Finds more sockets than a VM may have, or pinned processors that do not \
            add up.\n\n\
            Harvester sets `maxSockets` to 1 on a VM with a memory limit, unless hotplug is on. \
            KubeVirt then refuses a second socket.",
        bad: vm!(domain: "        cpu: {sockets: 2, cores: 2}\n"
                "        resources: {limits: {memory: 4Gi}}\n"),
        good: vm!(domain: "        cpu: {sockets: 1, cores: 4}\n"
                "        resources: {limits: {memory: 4Gi}}\n"),
    },
    kinds: VMS,
    run: invalid_cpu_topology,
};

fn invalid_cpu_topology(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let (spec, cpu) = (vm.instance(), vm.instance().get("domain.cpu"));
    let count = |key| cpu.key(key).integer_or(1).map(|count| count.max(1));
    let (Some(sockets), Some(cores), Some(threads)) =
        (count("sockets"), count("cores"), count("threads"))
    else {
        return;
    };
    let capped = vm.kind == Kind::Vm
        && cluster.version.caps_sockets_without_hotplug()
        && spec.get("domain.resources.limits.memory").exists()
        && !has_hotplug(vm)
        && !spec.key("architecture").is("arm64");
    let (span, most) = (cpu.key("sockets").span, cpu.key("maxSockets"));
    if capped && sockets > 1 {
        out.at(span, "Harvester allows this VM one socket")
            .note("it sets `maxSockets` to 1, and KubeVirt then refuses the VM")
            .help(format!(
                "write `sockets: 1` and `cores: {}`, or annotate the VM with `{HOTPLUG}: \"true\"`",
                sockets.saturating_mul(cores)
            ));
    } else if most.integer().is_some_and(|most| most > 0 && sockets > most) {
        out.at(span, "`sockets` is above `maxSockets`")
            .related(most.span, "the most")
            .help(format!("write `maxSockets: {sockets}`"));
    }
    if cpu.key("dedicatedCpuPlacement").is_true() {
        let total = sockets.saturating_mul(cores).saturating_mul(threads);
        pinned(cpu, spec.get("domain.resources.limits.cpu"), total, out);
    }
}

fn pinned(cpu: Value<'_>, limit: Value<'_>, total: i64, out: &mut Findings<'_>) {
    let threads = cpu.key("threads");
    if threads.integer().is_some_and(|threads| threads > 2) {
        out.at(threads.span, "a pinned core has at most two threads").help("write `threads: 2`");
    }
    let wanted = f64::from(u32::try_from(total).unwrap_or(u32::MAX));
    if cpu.key("cores").exists()
        && limit.quantity().is_some_and(|limit| (limit - wanted).abs() > 1e-6)
    {
        out.at(
            limit.span,
            format!("this VM pins {total} processors, and its limit must be the same"),
        )
        .related(cpu.key("dedicatedCpuPlacement").span, "pinned here")
        .help(format!("write `cpu: {total}`"));
    }
}

fn has_hotplug(vm: &Object) -> bool {
    vm.annotation(HOTPLUG).written().is_some_and(|text| text.eq_ignore_ascii_case("true"))
}
