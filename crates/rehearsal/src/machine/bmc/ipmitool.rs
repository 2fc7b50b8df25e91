//! `ipmitool raw`, for a host that lacks the program. Its calls reach the BMCs without a network.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, thread};

use anyhow::Result;
use nix::sys::stat::Mode;

use super::USER;
use super::ipmi::{Chassis, OPERATOR};
use crate::world::World;

const NO_SESSION: &str = "Error: Unable to establish IPMI v2 / RMCP+ session";

pub(crate) fn is_played(world: &World) -> bool {
    program(world).exists()
}

/// It is in the folder that comes first on the workstation's path.
fn program(world: &World) -> PathBuf {
    world.scratch.join("bin/ipmitool")
}

pub(super) fn provide(world: &World, bmcs: Vec<Arc<Chassis>>) -> Result<()> {
    let search = env::var_os("PATH").unwrap_or_default();
    if bmcs.is_empty() || env::split_paths(&search).any(|folder| folder.join("ipmitool").is_file())
    {
        return Ok(());
    }
    let (program, calls) = (program(world), program(world).with_extension("calls"));
    fs::create_dir_all(world.scratch.join("bin"))?;
    fs::write(&program, include_str!("ipmitool.sh"))?;
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
    nix::unistd::mkfifo(&calls, Mode::S_IRWXU)?;
    // Open for writing too, so that it does not end between two callers.
    let calls = BufReader::new(File::options().read(true).write(true).open(calls)?);
    thread::Builder::new().spawn(move || {
        for call in calls.lines().map_while(Result::ok) {
            // A caller that was killed never reads its answer, and must hold up no other.
            let bmcs = bmcs.clone();
            thread::spawn(move || answer(Path::new(&call), &bmcs));
        }
    })?;
    Ok(())
}

fn answer(call: &Path, bmcs: &[Arc<Chassis>]) -> std::io::Result<()> {
    let read = |name| fs::read_to_string(call.join(name));
    let (arguments, input) = (read("arguments")?, read("input")?);
    let answer = match run(&arguments.lines().collect::<Vec<_>>(), &input, bmcs) {
        Ok(output) => format!("0\n{output}\n"),
        Err(complaint) => format!("1\n{complaint}\n"),
    };
    fs::write(call.join("answer"), answer)
}

fn run(arguments: &[&str], input: &str, bmcs: &[Arc<Chassis>]) -> Result<String, String> {
    let option = |flag| arguments.iter().skip_while(|word| **word != flag).nth(1).copied();
    let mut words = arguments.iter().skip_while(|word| **word != "raw").skip(1);
    let request: Vec<u8> = words
        .try_fold(Vec::new(), |mut bytes, word| {
            bytes.push(u8::from_str_radix(word.strip_prefix("0x")?, 16).ok()?);
            Some(bytes)
        })
        .filter(|bytes| bytes.len() >= 2 && option("-f") == Some("/dev/stdin"))
        .ok_or("only `ipmitool -f /dev/stdin ... raw 0xNN...` is played")?;
    let is_named = |chassis: &&Arc<Chassis>| {
        chassis.machine.hardware.power.bmc().is_some_and(|bmc| {
            option("-H") == Some(&bmc.host) && option("-p").unwrap_or("623").parse() == Ok(bmc.port)
        })
    };
    let silent = || format!("Get Auth Capabilities error\n{NO_SESSION}");
    let chassis = bmcs.iter().find(is_named).ok_or_else(silent)?;
    if option("-U") != Some(USER) {
        return Err(format!("RAKP 2 message indicates an error : unauthorized name\n{NO_SESSION}"));
    }
    if input.lines().next() != Some(&chassis.password) {
        return Err(format!("> RAKP 2 HMAC is invalid\n{NO_SESSION}"));
    }
    let privilege = if matches!(option("-L"), Some("USER" | "CALLBACK")) { 2 } else { OPERATOR };
    let answer = chassis.execute(privilege, &request);
    let data = answer.map_err(|code| format!("Unable to send RAW command (rsp={code:#x})"))?;
    Ok(data.iter().map(|byte| format!(" {byte:02x}")).collect::<Vec<_>>().concat())
}
