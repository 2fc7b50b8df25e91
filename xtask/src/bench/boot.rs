//! `seedbed serve` beside dnsmasq, tftpd-hpa and nginx, each under the same real client.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use super::measure::medians;
use super::wire::{self, SERVER, Serving, client, command, number_after, word_after};
use super::{Bench, labs};
use crate::{debian, shell};

pub(super) const PARTS: [&str; 4] = ["dhcp", "tftp", "http", "crowd"];
/// The task as which this program starts again, inside the namespaces.
pub(crate) const INSIDE: &str = "bench-inside";

const PACKAGES: &[&str] = &[
    "atftp",
    "curl",
    "dnsmasq-base",
    "iproute2",
    "kea-admin",
    "nginx-light",
    "procps",
    "tftpd-hpa",
    "wrk",
];
const MACHINES: u32 = 1000;
const CROWD: u32 = 100;
const ROUNDS: usize = 5;
const IMAGE_BYTES: u32 = 64 << 20;
const ISO_BYTES: u32 = 1 << 30;

/// It logs nothing for each request, where `seedbed` does.
const DNSMASQ: &str = "dnsmasq --keep-in-foreground --conf-file=/dev/null --port=0 --user=root \
                       --pid-file --log-facility=- --quiet-dhcp --quiet-tftp";
const NGINX: &str = "daemon off; user root; worker_processes auto; pid /run/nginx.pid; events {}
    http { sendfile on; tcp_nopush on; access_log off; server { listen 8080; root .; } }";
const CURL: &str = "curl -q --silent --show-error --fail --noproxy * --max-time 600";

/// Runs `parts` where no packet can leave and no process can outlive them. It takes real root,
/// since the peers set their groups, which a user namespace forbids.
pub(super) fn run(seedbed: &Path, scratch: &Path, parts: &[&str]) -> Result<(), String> {
    debian::install(PACKAGES)?;
    let mut inside = debian::as_root();
    inside.args(["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]);
    inside.arg(env::current_exe().map_err(|error| error.to_string())?);
    shell::run(inside.arg(INSIDE).arg(seedbed).arg(scratch).args(parts))
        .map_err(|_| "the boot server's benchmarks did not pass".into())
}

/// Takes the arguments that [`run`] gives it.
pub(crate) fn inside(arguments: &[String]) -> Result<(), String> {
    let [seedbed, scratch, parts @ ..] = arguments else {
        return Err("this task is for `bench` alone".into());
    };
    wire::lay_out((0..CROWD).map(labs::address))?;
    // dnsmasq serves nothing from a path with `..` in it.
    let scratch = fs::canonicalize(scratch).map_err(|error| format!("{scratch}: {error}"))?;
    let bench = Bench { seedbed: seedbed.into(), scratch, misses: 0 };
    let mut boot = Boot { lab: bench.lab("boot", &labs::sound(MACHINES))?, bench };
    let measured = boot.make_file("image", IMAGE_BYTES).and_then(|()| {
        parts.iter().try_for_each(|part| match part.as_str() {
            "dhcp" => boot.dhcp(),
            "tftp" => boot.tftp(),
            "http" => boot.http(),
            _ => boot.crowd(),
        })
    });
    // It is large, and belongs to root.
    let _ = fs::remove_dir_all(&boot.lab);
    measured.and_then(|()| boot.bench.verdict())
}

struct Boot {
    bench: Bench,
    lab: PathBuf,
}

impl Boot {
    fn dhcp(&mut self) -> Result<(), String> {
        self.write("hosts", labs::reservations(MACHINES).as_bytes())?;
        let dnsmasq = format!(
            "{DNSMASQ} --leasefile-ro --no-ping --dhcp-authoritative --dhcp-lease-max=2000 \
             --dhcp-range=10.1.0.0,static,255.255.0.0"
        );
        // A flood makes a server drop requests for offers that it has made, and so understates it.
        // The flood only shows what pace to try, and the best of three counts.
        let rate = |_serving: Serving| {
            let flood = perfdhcp("")?;
            let paced = |share: f64| perfdhcp(&format!("-r {:.0}", flood.answers * share));
            Ok::<_, String>(flood.exchanges.max(paced(0.45)?.exchanges).max(paced(1.0)?.exchanges))
        };
        let [ours, peer] = medians(ROUNDS, || {
            let dnsmasq = self.with_path(&dnsmasq, "--dhcp-hostsfile=", "hosts");
            Ok([rate(self.seedbed()?)?, rate(Serving::start(dnsmasq, &self.lab, 67)?)?])
        })?;
        Bench::figure("DHCP, four-way exchanges: dnsmasq", peer, "/s");
        self.bench.at_least("  seedbed", ours, 3.0 * peer, "/s");
        Ok(())
    }

    fn tftp(&mut self) -> Result<(), String> {
        let lock_step = |to: &str| {
            client(&format!("{CURL} --tftp-blksize 1468 --output {to} tftp://{SERVER}/image"))
        };
        let windowed = |to: &str| {
            let mut atftp = client(&format!("atftp --get --remote-file image --local-file {to}"));
            atftp.args(["--option", "blksize 1468", "--option", "windowsize 16", SERVER]);
            atftp
        };
        let peer = |line: &str, option| {
            Serving::start(self.with_path(line, option, "files"), &self.lab, 69)
        };
        let dnsmasq = || peer(&format!("{DNSMASQ} --enable-tftp"), "--tftp-root=");
        let hpa = || peer("in.tftpd --foreground --ipv4 --user root --secure", "");
        self.check(self.seedbed()?, lock_step)?;
        self.check(self.seedbed()?, windowed)?;
        self.check(dnsmasq()?, lock_step)?;
        self.check(hpa()?, lock_step)?;
        let rate = |_serving: Serving, mut fetch: Command| {
            let start = Instant::now();
            shell::output(&mut fetch)?;
            Ok::<_, String>(f64::from(IMAGE_BYTES) / 1e6 / start.elapsed().as_secs_f64())
        };
        // The peers know no window. They are asked for one all the same, to give them that client too.
        let [ours, our_window, dnsmasq, dnsmasq_window, hpa, hpa_window] = medians(ROUNDS, || {
            Ok([
                rate(self.seedbed()?, lock_step("/dev/null"))?,
                rate(self.seedbed()?, windowed("/dev/null"))?,
                rate(dnsmasq()?, lock_step("/dev/null"))?,
                rate(dnsmasq()?, windowed("/dev/null"))?,
                rate(hpa()?, lock_step("/dev/null"))?,
                rate(hpa()?, windowed("/dev/null"))?,
            ])
        })?;
        Bench::figure("TFTP to curl: dnsmasq", dnsmasq, "MB/s");
        Bench::figure("  tftpd-hpa", hpa, "MB/s");
        self.bench.at_least("  seedbed", ours, dnsmasq.max(hpa), "MB/s");
        Bench::figure("TFTP to atftp, asking for a window of 16: dnsmasq", dnsmasq_window, "MB/s");
        Bench::figure("  tftpd-hpa", hpa_window, "MB/s");
        let best = dnsmasq.max(hpa).max(dnsmasq_window).max(hpa_window);
        self.bench.at_least("  seedbed", our_window, 2.0 * best, "MB/s");
        Ok(())
    }

    fn http(&mut self) -> Result<(), String> {
        self.write("nginx.conf", NGINX.as_bytes())?;
        let url = format!("http://{SERVER}:8080/files/image");
        let nginx = || {
            Serving::start(
                self.with_path("nginx -e stderr -c nginx.conf -p", "", ""),
                &self.lab,
                8080,
            )
        };
        for start in [&(|| self.seedbed()) as &dyn Fn() -> _, &nginx] {
            self.check(start()?, |to| client(&format!("{CURL} --output {to} {url}")))?;
        }
        let rate = |_serving: Serving| {
            let said =
                shell::output(&mut client(&format!("wrk -t 2 -c 16 -d 2 --timeout 60 {url}")))?;
            if said.contains("Non-2xx") || said.contains("Socket errors") {
                return Err(format!("wrk saw errors:\n{said}"));
            }
            megabytes(word_after("Transfer/sec:", &said)?)
        };
        let [ours, peer] = medians(ROUNDS, || Ok([rate(self.seedbed()?)?, rate(nginx()?)?]))?;
        Bench::figure("HTTP, 16 connections: nginx", peer, "MB/s");
        self.bench.at_least("  seedbed", ours, 0.8 * peer, "MB/s");
        Ok(())
    }

    fn crowd(&mut self) -> Result<(), String> {
        self.make_file("iso", ISO_BYTES)?;
        let (serving, start) = (self.seedbed()?, Instant::now());
        let fetch = |address| {
            let options =
                format!("--interface {address} --output /dev/null --write-out %{{size_download}}");
            let mut curl = client(&format!("{CURL} {options} http://{SERVER}:8080/files/iso"));
            curl.stdout(Stdio::piped()).spawn()
        };
        for curl in (0..CROWD).map(labs::address).map(fetch).collect::<Vec<_>>() {
            let output = curl.and_then(std::process::Child::wait_with_output);
            if output.map_err(|error| error.to_string())?.stdout != ISO_BYTES.to_string().as_bytes()
            {
                return Err("a machine did not get the whole file".into());
            }
        }
        Bench::figure("100 machines fetch 1 GiB at once", start.elapsed().as_secs_f64(), "s");
        self.bench.row("  the server's memory", serving.megabytes()?, 100.0, "MB");
        Ok(())
    }

    fn seedbed(&self) -> Result<Serving, String> {
        let mut serve = Command::new(&self.bench.seedbed);
        serve.args(["serve", "--files", "files"]);
        // The last port that it binds.
        Serving::start(serve, &self.lab, 8080)
    }

    /// A fast answer counts only if it is the right one.
    fn check(&self, _serving: Serving, fetch: impl Fn(&str) -> Command) -> Result<(), String> {
        shell::output(&mut fetch("/run/fetched"))?;
        shell::run(&mut self.with_path("cmp /run/fetched", "", "files/image"))?;
        fs::remove_file("/run/fetched").map_err(|error| error.to_string())
    }

    /// A command line that ends in a path, which may hold spaces, under the lab folder.
    fn with_path(&self, line: &str, option: &str, path: &str) -> Command {
        let mut command = command(line);
        command.arg(format!("{option}{}", self.lab.join(path).display()));
        command
    }

    /// It is synced, so that writing it back does not fall into a measurement.
    fn make_file(&self, name: &str, bytes: u32) -> Result<(), String> {
        fs::create_dir_all(self.lab.join("files")).map_err(|error| error.to_string())?;
        let dd =
            format!("dd if=/dev/urandom bs=1M count={} iflag=fullblock conv=fsync", bytes >> 20);
        shell::output(&mut self.with_path(&dd, "of=", &format!("files/{name}"))).map(drop)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<(), String> {
        fs::write(self.lab.join(name), bytes)
            .map_err(|error| format!("cannot write {name}: {error}"))
    }
}

/// What came back in one second.
struct Leases {
    exchanges: f64,
    /// Offers and acknowledgements.
    answers: f64,
}

fn perfdhcp(pace: &str) -> Result<Leases, String> {
    let load = format!("perfdhcp -4 -g single -b mac=02:00:00:00:00:00 -R {MACHINES} -p 1");
    // Its status is 3 whenever an exchange was still under way at the end.
    let output = client(&format!("{load} {pace} {SERVER}")).output();
    let output = output.map_err(|error| format!("perfdhcp did not start: {error}"))?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let (exchanges, offers) =
        (number_after("Rate:", &said)?, number_after("received packets:", &said)?);
    if exchanges > 0.0 {
        Ok(Leases { exchanges, answers: offers + exchanges })
    } else {
        Err(format!("perfdhcp got no lease:\n{said}"))
    }
}

/// Reads a size as wrk prints it, in powers of 1,024.
fn megabytes(size: &str) -> Result<f64, String> {
    let read = |(unit, power)| {
        Some(size.strip_suffix(unit)?.parse::<f64>().ok()? * 1024f64.powi(power) / 1e6)
    };
    [("MB", 2), ("GB", 3)].into_iter().find_map(read).ok_or(format!("wrk moved {size} a second"))
}
