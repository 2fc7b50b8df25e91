//! `seedbed import`.

mod report;
mod talhelper;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use secrecy::SecretString;
use seedbed_folder::{Access, SCHEMA_FILE, write};
use seedbed_import::{File, Hardware, Imported, Inputs, Protocol};
use seedbed_steps::Settings;
use seedbed_steps::import::{Destination, read_cluster};
use talhelper::Talhelper;

use super::block_on;
use crate::Global;
use crate::project::read_text;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true))]
pub(crate) struct Arguments {
    /// An admin's kubeconfig for a running Harvester cluster, which is only read
    #[arg(long, value_name = "KUBECONFIG", group = "source")]
    harvester: Option<PathBuf>,
    /// A talconfig.yaml of talhelper's
    #[arg(long, value_name = "FILE", group = "source")]
    talconfig: Option<PathBuf>,
    /// The Talos cluster's secrets [default: the talsecret file beside the talconfig]
    #[arg(long, value_name = "FILE", requires = "talconfig")]
    talsecret: Option<PathBuf>,
    /// A hardware.csv of EKS Anywhere's
    #[arg(long, value_name = "FILE", group = "source")]
    hardware: Option<PathBuf>,
    /// What is between its columns: one character, or `tab` [default: a comma]
    #[arg(long, value_name = "CHARACTER", requires = "hardware", value_parser = separator)]
    separator: Option<u8>,
    /// What its BMCs speak, which it does not say
    #[arg(long, value_enum, value_name = "PROTOCOL", requires = "hardware")]
    bmc: Option<Bmc>,
    /// The folder to write, which is made if need be
    #[arg(value_name = "DIR")]
    destination: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Bmc {
    Redfish,
    Ipmi,
    Amt,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let root = global.folder.clone().unwrap_or_default().join(&arguments.destination);
    Destination::check(&root)?;
    let settings = global.settings()?;
    let kubeconfig =
        arguments.harvester.as_deref().map(read_text).transpose()?.map(SecretString::from);
    block_on(async {
        let imported = import(arguments, &root, kubeconfig.as_ref(), &settings).await?;
        let destination = Destination::take(&root)?;
        let schema = format!("{:#}\n", seedbed_model::schema());
        for (name, text) in [(".gitignore", super::init::GITIGNORE), (SCHEMA_FILE, &schema)] {
            if !root.join(name).exists() {
                write(&root.join(name), text.as_bytes(), Access::Shared)?;
            }
        }
        let secrets = destination.write(&imported, kubeconfig.as_ref(), &settings).await?;
        report::print(global.format, &root, &imported, &secrets);
        destination.finish()?;
        Ok(ExitCode::SUCCESS)
    })
}

/// Reads every source before anything is written.
async fn import(
    arguments: &Arguments,
    root: &Path,
    kubeconfig: Option<&SecretString>,
    settings: &Settings,
) -> Result<Imported> {
    let hardware = arguments.hardware.as_deref().map(Text::read).transpose()?;
    let talhelper = match &arguments.talconfig {
        Some(path) => Some(Talhelper::read(path, arguments.talsecret.as_deref(), settings).await?),
        None => None,
    };
    let cluster = match kubeconfig {
        Some(kubeconfig) => {
            Some(read_cluster(kubeconfig).await.context("cannot import Harvester")?)
        }
        None => None,
    };
    let read_beside =
        |path: &str| talhelper.as_ref().map_or(Ok(String::new()), |it| it.beside(path));
    let folder = root.canonicalize().unwrap_or_else(|_| root.to_owned());
    Ok(seedbed_import::import(&Inputs {
        name: &folder.file_name().unwrap_or_default().to_string_lossy(),
        hardware: hardware.as_ref().map(|text| Hardware {
            file: text.file(),
            separator: arguments.separator.unwrap_or(b','),
            protocol: arguments.bmc.map(|bmc| match bmc {
                Bmc::Redfish => Protocol::Redfish,
                Bmc::Ipmi => Protocol::Ipmi,
                Bmc::Amt => Protocol::Amt,
            }),
        }),
        talconfig: talhelper.as_ref().map(|talhelper| talhelper.talconfig(&read_beside)),
        harvester: cluster.as_ref(),
    })?)
}

/// A file that has been read.
struct Text {
    name: String,
    text: String,
}

impl Text {
    fn read(path: &Path) -> Result<Self> {
        Ok(Self { name: path.display().to_string(), text: read_text(path)? })
    }

    fn file(&self) -> File<'_> {
        File { name: &self.name, text: &self.text }
    }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\t" => Ok(b'\t'),
        [byte] if byte.is_ascii_punctuation() && *byte != b'"' => Ok(*byte),
        _ => Err("give one punctuation mark, such as ';', or `tab`"),
    }
}
