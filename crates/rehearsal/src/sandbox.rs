//! Namespaces that nothing gets out of, and that the kernel clears away however we end.
//!
//! Three processes stand between the caller and the work: one makes the namespaces, the next is
//! their first process and reaps orphans, and the last does the work. Each dies with its parent,
//! and when a PID namespace's first process dies the kernel kills everything in it.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getegid, geteuid};

/// Folders that the private tmpfs may cover. Covering one needs no folder of our own, which
/// SIGKILL would leave behind.
const MOUNT_POINTS: [&str; 4] = ["/dev/shm", "/mnt", "/srv", "/media"];

/// Runs `work` cut off from the network, with an empty folder in memory, and returns its status.
///
/// The paths in `visible` stay reachable.
pub(crate) fn run(visible: &[PathBuf], work: impl FnOnce(&Path) -> Result<u8>) -> Result<u8> {
    let scratch = MOUNT_POINTS
        .iter()
        .filter_map(|point| Path::new(point).canonicalize().ok())
        .find(|point| !visible.iter().any(|path| path.starts_with(point)))
        .with_context(|| format!("none of {} is free to mount on", MOUNT_POINTS.join(", ")))?;
    in_child(|| {
        enter_namespaces().context(
            "cannot make private namespaces: run as root, or allow unprivileged user namespaces",
        )?;
        in_child(|| {
            mount_private_folders(&scratch)?;
            in_child(|| work(&scratch))
        })
    })
}

fn enter_namespaces() -> Result<()> {
    let private = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWPID;
    let (user, group) = (geteuid(), getegid());
    // Root in a container may lack the capability, and still be allowed a user namespace.
    if user.is_root() && unshare(private).is_ok() {
        return Ok(());
    }
    // A program with file capabilities may not otherwise write to its own files in /proc.
    nix::sys::prctl::set_dumpable(true)?;
    unshare(CloneFlags::CLONE_NEWUSER | private)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("0 {group} 1"))?;
    Ok(())
}

fn mount_private_folders(scratch: &Path) -> Result<()> {
    let none = None::<&str>;
    let plain = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)
        .context("cannot make mounts private")?;
    mount(Some("proc"), "/proc", Some("proc"), plain | MsFlags::MS_NOEXEC, none)
        .context("cannot mount a private /proc")?;
    mount(Some("tmpfs"), scratch, Some("tmpfs"), plain, Some("mode=0700"))
        .with_context(|| format!("cannot mount a private {}", scratch.display()))
}

/// Runs `work` in a child that dies with this process, passing on requests to stop.
fn in_child(work: impl FnOnce() -> Result<u8>) -> Result<u8> {
    let signals =
        SigSet::from_iter([Signal::SIGCHLD, Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    let (mut lifeline, held_by_parent) = io::pipe()?;
    fcntl(&lifeline, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    signals.thread_block()?;
    // SAFETY: the process has one thread, so the child inherits no lock that is held.
    #[allow(unsafe_code)]
    let forked = unsafe { fork() };
    if let Ok(ForkResult::Child) = forked {
        drop(held_by_parent);
        let outcome = set_pdeathsig(Signal::SIGKILL).map_err(Into::into).and_then(|()| {
            // The parent may have died before the line above.
            if matches!(lifeline.read(&mut [0]), Ok(0)) {
                return Ok(1);
            }
            signals.thread_unblock()?;
            work()
        });
        let status = outcome.unwrap_or_else(|error| {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            1
        });
        std::process::exit(status.into());
    }
    let status = match forked {
        Ok(ForkResult::Parent { child }) => wait_for(child, &signals),
        other => Err(anyhow::anyhow!("cannot start a process: {other:?}")),
    };
    signals.thread_unblock()?;
    status
}

fn wait_for(child: Pid, signals: &SigSet) -> Result<u8> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(pid, code) if pid == child => return Ok(u8::try_from(code)?),
            WaitStatus::Signaled(pid, signal, _) if pid == child => return Ok(128 + signal as u8),
            WaitStatus::StillAlive => match signals.wait()? {
                Signal::SIGCHLD => {}
                signal => kill(child, signal)?,
            },
            _orphan => {}
        }
    }
}
