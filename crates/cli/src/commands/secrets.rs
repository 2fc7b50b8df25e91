//! `seedbed secrets`.

use std::io::{IsTerminal, Read};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;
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
    /// Change one in $VISUAL or $EDITOR
    Edit {
        /// A name from `secrets list`
        name: String,
    },
    /// Make new values, which the next `up` puts to use
    Rotate {
        /// Names from `secrets list` [default: all that can be rotated]
        names: Vec<String>,
    },
    /// Let one more age key open the secrets and the backups
    AddRecipient {
        /// The key's public half, which starts with age1
        recipient: String,
    },
    /// Stop an age key from opening later versions of the secrets
    RemoveRecipient {
        /// The key's public half, which starts with age1
        recipient: String,
    },
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let site = Site::new(lab, folder, global.settings()?)?;
    match arguments {
        Arguments::List => list(&site, global.format)?,
        Arguments::Set { name } => block_on(set(&site, name, async |secret| read_value(secret)))?,
        Arguments::Edit { name } => {
            block_on(set(&site, name, async |secret| edit(&site, secret).await))?;
        }
        Arguments::Rotate { names } => block_on(rotate(&site, names))?,
        Arguments::AddRecipient { recipient } => block_on(share(&site, recipient, true))?,
        Arguments::RemoveRecipient { recipient } => block_on(share(&site, recipient, false))?,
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

fn named(lab: &Lab, name: &str) -> Result<Secret> {
    let secrets = known(lab);
    let names: Vec<_> = secrets.iter().map(Secret::name).collect();
    let secret = secrets.into_iter().find(|secret| secret.name() == name);
    Ok(secret.ok_or_else(|| WrongUsage::unknown("secret of this lab", name, &names))?)
}

async fn set(
    site: &Site,
    name: &str,
    read: impl AsyncFnOnce(&Secret) -> Result<String>,
) -> Result<()> {
    let secret = named(&site.lab, name)?;
    let other_way = if secret.rotates() { ", but `seedbed secrets rotate` can" } else { "" };
    ensure!(
        site.may_set(&secret).await?,
        "`{name}` is made once, because installed machines keep it; it was not replaced{other_way}"
    );
    let value =
        secret.clean(&read(&secret).await?).with_context(|| format!("`{name}` was not stored"))?;
    let _exclusive = project::take(&site.folder, "secrets set")?;
    site.secrets.set(&secret, value).await?;
    output::aside(format_args!("Stored `{name}`."));
    Ok(())
}

async fn edit(site: &Site, secret: &Secret) -> Result<String> {
    // What an editor leaves beside the file goes with the folder.
    const FOLDER: &str = "editing";
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|it| std::env::var(it).ok().filter(|it| !it.is_empty()));
    let editor = editor.context("set VISUAL or EDITOR to your editor")?;
    let is_stored = site.secrets.names().await?.contains(&secret.name());
    let value = if is_stored { site.secrets.get(secret).await? } else { "".into() };
    let _exclusive = project::take(&site.folder, "secrets edit")?;
    let file =
        site.folder.state().write(&format!("{FOLDER}/{}", secret.name()), value.expose_secret())?;
    // As git runs it, so that it may have arguments.
    let ended =
        Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(&file).status();
    let edited = project::read_text(&file);
    std::fs::remove_dir_all(site.folder.state().path(FOLDER))?;
    ensure!(ended?.success(), "`{editor}` failed; nothing was stored");
    edited
}

async fn rotate(site: &Site, names: &[String]) -> Result<()> {
    let mut secrets =
        names.iter().map(|name| named(&site.lab, name)).collect::<Result<Vec<_>>>()?;
    if names.is_empty() {
        secrets.extend(needed(&site.lab).into_iter().filter(Secret::rotates));
    }
    ensure!(
        !secrets.is_empty(),
        "only the secrets of a `router` and of `harvester` can be rotated"
    );
    let _exclusive = project::take(&site.folder, "secrets rotate")?;
    site.rotate(&secrets).await?;
    let names: Vec<_> = secrets.iter().map(Secret::name).collect();
    output::note(format_args!(
        "Stored a new {}. Run `seedbed up` to put that to use.",
        names.join(", ")
    ));
    Ok(())
}

async fn share(site: &Site, recipient: &str, opens: bool) -> Result<()> {
    let _exclusive = project::take(&site.folder, "secrets")?;
    output::note(match (site.secrets.share(recipient.trim(), opens).await?, opens) {
        (false, true) => "That key opens the secrets already.",
        (false, false) => "That key does not open the secrets.",
        (true, true) => {
            "That key now opens the secrets. Commit and push them, or run `seedbed up`."
        }
        (true, false) => {
            "That key no longer opens the secrets, but it opens them as git's history has them: rotate what you can."
        }
    });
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
