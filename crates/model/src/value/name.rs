//! Text that ends up in file names, scripts and command lines, and so is held to a safe alphabet.

/// Defines a string that has passed a check. `$check` returns the clean text, or what to write.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let check: fn(&str) -> Result<String, &'static str> = $check;
                check(text).map(|clean| Self(clean.into())).map_err(str::to_owned)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}
pub(super) use checked_text;

/// Whether `text` holds only ASCII letters, digits and the given punctuation.
pub(super) fn made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter))
}

checked_text!(
    /// The name of something in the lab. It is safe as a file name, in a URL and as an argument;
    /// the stricter rules of Kubernetes and Linux depend on what is named.
    Name,
    |text| {
        let starts_well = text.starts_with(|letter: char| letter.is_ascii_alphanumeric());
        // Room is left for a suffix within the 255 bytes of a file name.
        (starts_well && text.len() <= 200 && made_of(text, "._-")).then(|| text.to_owned()).ok_or(
            "a name is up to 200 letters, digits, `-`, `.` and `_`, and starts with a letter or digit",
        )
    }
);

checked_text!(
    /// The path of a block device.
    DiskPath,
    |text| {
        let device = text.strip_prefix("/dev/").unwrap_or_default();
        let plain = device.split('/').all(|part| !matches!(part, "" | "." | ".."));
        // The punctuation is what udev leaves in the names of its links.
        (plain && made_of(device, "/#+-.:=@_"))
            .then(|| text.to_owned())
            .ok_or("write a device such as /dev/nvme0n1 or /dev/disk/by-id/...")
    }
);

checked_text!(
    /// A PCI vendor and device id, in lower case.
    PciId,
    |text| {
        let four_digits = |id: &str| id.len() == 4 && id.bytes().all(|b| b.is_ascii_hexdigit());
        text.split_once(':')
            .filter(|(vendor, device)| four_digits(vendor) && four_digits(device))
            .map(|_| text.to_ascii_lowercase())
            .ok_or("write vendor:device as `lspci -nn` shows it, such as 10de:1fb9")
    }
);

checked_text!(
    /// One line of an `authorized_keys` file, without options.
    SshKey,
    |text| {
        let words: Vec<&str> = text.split_whitespace().collect();
        let known = |kind: &str| ["ssh-", "ecdsa-", "sk-"].iter().any(|p| kind.starts_with(p));
        // A second key would otherwise pass as the first one's comment.
        let blobs = words.iter().filter(|word| word.starts_with("AAAA")).count();
        match words.as_slice() {
            [kind, blob, ..]
                if known(kind) && blob.starts_with("AAAA") && made_of(blob, "+/=") && blobs == 1 =>
            {
                Ok(words.join(" "))
            }
            _ => Err("paste one line of a .pub file, which starts like `ssh-ed25519 AAAA`"),
        }
    }
);
