//! Standard errors of logarithms, and how surprising a difference is in their light.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::order::median;

/// The share of unchanged sweeps in which any cell may be called slower or faster.
pub const FALSE_ALARMS: f64 = 0.02;
/// Past this, Student's distribution is the normal one, and only slower to compute.
const MOST_FREEDOM: f64 = 1000.0;
/// As in `interval`: neighbouring samples are correlated, so errors come from runs of them.
const MOST_BLOCKS: usize = 6;
const MEDIAN_PENALTY: f64 = 1.25;

/// A timer can read zero, which has no logarithm.
pub fn log(seconds: f64) -> f64 {
    seconds.max(1e-12).ln()
}

#[derive(Clone, Copy, Debug)]
pub struct StandardError {
    pub variance: f64,
    pub freedom: f64,
}

impl StandardError {
    pub fn known(deviation: f64) -> Self {
        Self {
            variance: deviation * deviation,
            freedom: f64::INFINITY,
        }
    }

    /// One value gives none.
    pub fn of_mean(values: &[f64]) -> Option<Self> {
        let (count, centre) = (values.len() as f64, mean(values));
        let squares: f64 = values.iter().map(|x| (x - centre).powi(2)).sum();
        (values.len() > 1).then(|| Self {
            variance: squares / (count - 1.0) / count,
            freedom: count - 1.0,
        })
    }

    /// Of a cell's log median, from the samples of each of its processes.
    pub fn of_median(repeats: &[Vec<f64>]) -> Option<Self> {
        let of_groups = |groups: &mut dyn Iterator<Item = &[f64]>| {
            Self::of_mean(&groups.map(|g| log(median(g))).collect::<Vec<_>>())
        };
        let all = repeats.concat();
        let count = ((all.len() as f64).sqrt().ceil() as usize).min(MOST_BLOCKS);
        let edge = |i: usize| i * all.len() / count;
        let within = of_groups(&mut (0..count).map(|i| &all[edge(i)..edge(i + 1)]))?;
        let between = of_groups(&mut repeats.iter().map(|r| &r[..]));
        Some(Self {
            variance: MEDIAN_PENALTY.powi(2)
                * between.map_or(within.variance, |b| b.variance.max(within.variance)),
            ..within
        })
    }

    /// Of a sum or difference of independent terms, by Welch and Satterthwaite.
    pub fn plus(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let weight = |e: Self| e.variance.powi(2) / e.freedom;
        Self {
            variance,
            freedom: (variance.powi(2) / (weight(self) + weight(other))).min(MOST_FREEDOM),
        }
    }

    fn student(self) -> StudentsT {
        let freedom = self.freedom.clamp(1.0, MOST_FREEDOM);
        StudentsT::new(0.0, 1.0, freedom).expect("the freedom is positive")
    }

    /// The chance that noise alone makes a difference this large, in either direction.
    pub fn chance_of(self, difference: f64) -> f64 {
        2.0 * self.student().sf(difference.abs() / self.variance.sqrt())
    }

    /// The difference that noise alone exceeds with this chance.
    pub fn reach(self, chance: f64) -> f64 {
        -self.student().inverse_cdf(chance / 2.0) * self.variance.sqrt()
    }
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
