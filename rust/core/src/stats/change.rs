//! Which cells changed between two separate runs. docs/nightly.md gives the method.

use std::collections::BTreeMap;

use super::error::{FALSE_ALARMS, StandardError, log};
use super::interval::PROCESS_SPREAD;
use super::order::median;

/// Fewer cells say too little about the noise between runs.
const FEWEST_CELLS: usize = 8;
/// What is assumed of that noise instead: two runs of a throttling GEMM differ by up to 3.7%.
pub(super) const ASSUMED_SPREAD: f64 = 0.01;
/// A quarter of the gaps between two normal values are under this many standard deviations.
const QUARTILE_GAP: f64 = 0.4506;
/// Each cell's change is set against those of this many others, which bounds the work.
const NEIGHBOURS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Same,
    Slower,
    Faster,
    /// Past the threshold, but noise could have done it.
    Unsure,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Unsure => "unsure",
        }
    }
}

/// The new time over the old.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub ratio: f64,
    /// 95%, for this cell taken alone.
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
}

impl Change {
    /// `shift` is the ratio's logarithm, and `threshold` a fraction.
    pub(super) fn new(
        shift: f64,
        error: Option<StandardError>,
        threshold: f64,
        is_real: bool,
    ) -> Self {
        let reach = error.map(|error| error.reach(0.05));
        let verdict = match (shift.abs() > threshold.ln_1p(), is_real) {
            (false, _) => Verdict::Same,
            (true, false) => Verdict::Unsure,
            (true, true) if shift > 0.0 => Verdict::Slower,
            (true, true) => Verdict::Faster,
        };
        Self {
            ratio: shift.exp(),
            interval: reach.map(|reach| [(shift - reach).exp(), (shift + reach).exp()]),
            verdict,
        }
    }
}

/// One cell in both runs: the samples of each of its processes, none of them empty.
pub struct Matched {
    /// The same for cells that one edit is likely to move together: those of one bench and impl.
    pub family: usize,
    pub old: Vec<Vec<f64>>,
    pub new: Vec<Vec<f64>>,
    /// What two of its processes are known to differ by, as a 95% half-width: much, if it is short.
    pub allowance: f64,
}

pub struct Changes {
    pub cells: Vec<Change>,
    /// The median cell's ratio, if there are enough cells.
    pub overall: Option<f64>,
    /// The relative noise between the runs that samples do not show, as it was allowed for.
    pub spread: f64,
}

pub fn changes(cells: &[Matched], threshold: f64) -> Changes {
    let level = |repeats: &[Vec<f64>]| log(median(&repeats.concat()));
    let own_error = |cell: &Matched| {
        Some(StandardError::of_median(&cell.old)?.plus(StandardError::of_median(&cell.new)?))
    };
    let shifts: Vec<f64> = cells
        .iter()
        .map(|c| level(&c.new) - level(&c.old))
        .collect();
    let own: Vec<_> = cells.iter().map(own_error).collect();
    let overall = (cells.len() >= FEWEST_CELLS).then(|| median(&shifts));
    let (mut drift, mut unseen) = (0.0, None);
    if let Some(overall) = overall {
        let scatter = scatter(cells, &shifts);
        let of_overall = StandardError {
            variance: scatter.variance * std::f64::consts::FRAC_PI_2 / cells.len() as f64,
            ..scatter
        };
        // Where the whole sweep has moved, the cells' scatter is that of the change, not of noise.
        if overall.abs() <= threshold.ln_1p() || of_overall.chance_of(overall) > FALSE_ALARMS / 4.0
        {
            (drift, unseen) = (overall, Some(beyond_samples(scatter, &own)));
        }
    }
    let between = unseen.unwrap_or(StandardError::known(ASSUMED_SPREAD));
    // An allowance adds freedom too, which can narrow the reach. So a shift must pass both errors.
    let to_pass = |(cell, own): (&Matched, &Option<StandardError>)| -> Vec<_> {
        let plain = own.map(|own| own.plus(between)).or(unseen);
        let lacking = (cell.allowance / 2.0).powi(2) - between.variance;
        let allow = |error: StandardError| error.plus(StandardError::known(lacking.sqrt()));
        let allowed = plain.filter(|_| lacking > 0.0).map(allow);
        plain.into_iter().chain(allowed).collect()
    };
    let errors: Vec<_> = cells.iter().zip(&own).map(to_pass).collect();
    // Drift may excuse a change, and never makes one.
    let chance = |(&shift, errors): (&f64, &Vec<StandardError>)| {
        let excused = drift.clamp(shift.min(0.0), shift.max(0.0));
        let chances = errors.iter().map(|error| error.chance_of(shift - excused));
        chances.reduce(f64::max).unwrap_or(1.0)
    };
    let chances: Vec<f64> = shifts.iter().zip(&errors).map(chance).collect();
    let cut = holm_cut(&chances);
    let change = |i: usize| {
        let each = errors[i].iter().copied();
        let widest = each.max_by(|a, b| a.reach(0.05).total_cmp(&b.reach(0.05)));
        Change::new(shifts[i], widest, threshold, chances[i] < cut)
    };
    Changes {
        cells: (0..cells.len()).map(change).collect(),
        overall: overall.map(f64::exp),
        spread: between.variance.sqrt(),
    }
}

/// How much cells' shifts differ by chance. Like the Qn estimator it reads the first
/// quartile of their gaps, and it takes gaps within families, so real changes hardly widen it.
fn scatter(cells: &[Matched], shifts: &[f64]) -> StandardError {
    let mut families = BTreeMap::<usize, Vec<f64>>::new();
    for (cell, &shift) in cells.iter().zip(shifts) {
        families.entry(cell.family).or_default().push(shift);
    }
    if cells.len() - families.len() < cells.len() / 2 {
        families = BTreeMap::from([(0, shifts.to_vec())]);
    }
    let mut gaps = Vec::new();
    for family in families.values() {
        for (index, shift) in family.iter().enumerate() {
            let others = family[index + 1..].iter().take(NEIGHBOURS);
            gaps.extend(others.map(|other| (shift - other).abs()));
        }
    }
    let rank = gaps.len() / 4;
    let quartile = *gaps.select_nth_unstable_by(rank, f64::total_cmp).1;
    StandardError {
        variance: (quartile / QUARTILE_GAP).powi(2),
        freedom: 0.5 * (cells.len() - families.len()) as f64,
    }
}

/// The part of `scatter` that the quieter cells' own samples do not explain.
fn beyond_samples(scatter: StandardError, own: &[Option<StandardError>]) -> StandardError {
    let mut variances: Vec<f64> = own.iter().map(|e| e.map_or(0.0, |e| e.variance)).collect();
    let rank = variances.len() / 4;
    let explained = *variances.select_nth_unstable_by(rank, f64::total_cmp).1;
    let variance = scatter.variance - explained;
    if variance < PROCESS_SPREAD.powi(2) {
        return StandardError::known(PROCESS_SPREAD);
    }
    StandardError {
        variance,
        ..scatter
    }
}

/// By Holm's method: the chances below this are real, with `FALSE_ALARMS` for all together.
fn holm_cut(chances: &[f64]) -> f64 {
    let mut sorted = chances.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let is_chance = |&(rank, p): &(usize, f64)| p > FALSE_ALARMS / (chances.len() - rank) as f64;
    let first = sorted.into_iter().enumerate().find(is_chance);
    first.map_or(f64::INFINITY, |(_, chance)| chance)
}
