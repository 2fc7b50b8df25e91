//! Five-field cron schedules, as Harvester's backup controller reads them.

const MINUTES_A_DAY: u32 = 24 * 60;

/// When a schedule fires. Each field is a set of bits.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Schedule {
    At {
        minutes: u64,
        hours: u64,
        days: [u64; 3],
    },
    /// `@every`, in whole minutes if its duration has one unit.
    Every(Option<u32>),
}

impl Schedule {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if let Some(duration) = text.strip_prefix("@every ") {
            return every(duration);
        }
        let text = match text {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            _ => text,
        };
        let fields: Vec<_> = text.split_whitespace().collect();
        let [minute, hour, day, month, weekday] = fields.try_into().ok()?;
        let days = [
            field(day, 1, 31, "")?,
            field(month, 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec")?,
            field(weekday, 0, 6, "sun mon tue wed thu fri sat")?,
        ];
        Some(Self::At { minutes: field(minute, 0, 59, "")?, hours: field(hour, 0, 23, "")?, days })
    }

    pub(crate) fn fires_twice_in_an_hour(&self) -> bool {
        match self {
            Self::At { minutes, .. } => minutes.count_ones() > 1,
            Self::Every(minutes) => minutes.is_some_and(|minutes| minutes < 60),
        }
    }

    /// Whether both have one period and fire less than `gap` minutes apart.
    pub(crate) fn is_within(&self, gap: u32, other: &Self) -> bool {
        let (Self::At { days, .. }, Self::At { days: other_days, .. }) = (self, other) else {
            return false;
        };
        let (ours, theirs) = (self.times(), other.times());
        days == other_days
            && ours.len() == theirs.len()
            && ours.iter().zip(theirs).all(|(one, other)| one.abs_diff(other) < gap)
    }

    /// The minutes of a day at which it fires.
    fn times(&self) -> Vec<u32> {
        let Self::At { minutes, hours, .. } = self else { return Vec::new() };
        let fires = |time: &u32| (minutes >> (time % 60)) & (hours >> (time / 60)) & 1 == 1;
        (0..MINUTES_A_DAY).filter(fires).collect()
    }
}

fn every(duration: &str) -> Option<Schedule> {
    let counted = |unit: char| duration.strip_suffix(unit)?.parse::<u32>().ok();
    let minutes = counted('m').or(counted('s').map(|seconds| seconds / 60));
    let valid = duration.starts_with(|first: char| first.is_ascii_digit())
        && duration.ends_with(['h', 'm', 's'])
        && duration.chars().all(|letter| letter.is_ascii_digit() || ".hms".contains(letter));
    valid.then_some(Schedule::Every(minutes))
}

fn field(text: &str, least: u32, most: u32, names: &str) -> Option<u64> {
    let number = |word: &str| {
        let mut known = (least..).zip(names.split_whitespace());
        let found = known.find(|(_, name)| name.eq_ignore_ascii_case(word));
        found.map(|(number, _)| number).or(word.parse().ok())
    };
    let mut bits = 0;
    for part in text.split(',').filter(|part| !part.is_empty()) {
        let (range, stride) =
            part.split_once('/').map_or((part, None), |(range, by)| (range, Some(by)));
        let (start, end) = match range.split_once('-') {
            _ if matches!(range, "*" | "?") => (least, most),
            Some((start, end)) => (number(start)?, number(end)?),
            None => (number(range)?, if stride.is_some() { most } else { number(range)? }),
        };
        let stride: usize = stride.unwrap_or("1").parse().ok()?;
        if start < least || end > most || start > end || stride == 0 {
            return None;
        }
        bits = (start..=end).step_by(stride).fold(bits, |bits, number| bits | 1 << number);
    }
    Some(bits)
}
