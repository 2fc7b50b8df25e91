//! `seedbed secrets`.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use seedbed_model::Lab;
use seedbed_steps::Site;
use seedbed_steps::secrets::{Secret, needed};
use serde_json::json;

use super::{WrongUsage, block_on};
use crate::Global;
use crate::output::{self, ATTENTION, Format};
use crate::project::{self, Project};

/// Talos's whole bundle is under 16 KiB.
const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Arguments {
    /// Show which secrets the lab needs, and which are missing
    List,
    /// Store one, read from standard input or typed unseen
    Set {
        /// A name from `secrets list`
        name: String,
    },
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let site = Site::new(lab, folder, global.settings()?)?;
    match arguments {
        Arguments::List => list(&site, global.format)?,
        Arguments::Set { name } => block_on(set(&site, name))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What the lab needs, and the logins with which `power` can switch its spare machines.
fn known(lab: &Lab) -> Vec<Secret> {
    let needed = needed(lab);
    let with_bmc = lab.machines.iter().filter(|machine| machine.power.has_login());
    let logins = with_bmc.map(|machine| Secret::BmcLogin(machine.name.value.clone()));
    let spare = logins.filter(|login| !needed.contains(login)).collect();
    [needed, spare].concat()
}

fn list(site: &Site, format: Format) -> Result<()> {
    let (stored, needed) = (block_on(site.secrets.names())?, needed(&site.lab));
    let secrets = (known(&site.lab).into_iter())
        .map(|secret| (stored.contains(&secret.name()), needed.contains(&secret), secret));
    if format == Format::Json {
        let entries = secrets.map(|(present, needed, secret)| {
            json!({
                "name": secret.name(),
                "purpose": secret.purpose(),
                "source": if secret.is_users() { "user" } else { "seedbed" },
                "present": present,
                "needed": needed,
            })
        });
        output::json(&json!({ "secrets": entries.collect::<Vec<_>>() }));
        return Ok(());
    }
    let rows = secrets.map(|(present, needed, secret)| {
        let state = match (present, needed, secret.is_users()) {
            (true, ..) => "stored".to_owned(),
            (false, false, _) => "optional".to_owned(),
            (false, true, true) => format!("{ATTENTION}missing{ATTENTION:#}"),
            (false, true, false) => "made by `up`".to_owned(),
        };
        [secret.name(), state, secret.purpose()]
    });
    output::table(&rows.collect::<Vec<_>>());
    Ok(())
}

async fn set(site: &Site, name: &str) -> Result<()> {
    let secrets = known(&site.lab);
    let names: Vec<_> = secrets.iter().map(Secret::name).collect();
    let secret = secrets.iter().find(|secret| secret.name() == name);
    let secret = secret.ok_or_else(|| WrongUsage::unknown("secret of this lab", name, &names))?;
    ensure!(
        site.may_set(secret).await?,
        "`{name}` is made once, because installed machines keep it; it was not replaced"
    );
    let value =
        secret.clean(&read_value(secret)?).with_context(|| format!("`{name}` was not stored"))?;
    let _exclusive = project::take(&site.folder, "secrets set")?;
    site.secrets.set(secret, value).await?;
    output::note(format_args!("Stored `{name}`."));
    Ok(())
}

fn read_value(secret: &Secret) -> Result<String> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        ensure!(
            !secret.is_file(),
            "this one has several lines: run `seedbed secrets set {} < FILE`",
            secret.name()
        );
        output::note(format_args!("Type {} (it is not shown):", secret.purpose()));
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    let mut value = String::new();
    stdin
        .take(MAX_VALUE_BYTES as u64 + 1)
        .read_to_string(&mut value)
        .context("cannot read the value")?;
    ensure!(value.len() <= MAX_VALUE_BYTES, "the value is larger than the limit of 1 MiB");
    Ok(value)
}
