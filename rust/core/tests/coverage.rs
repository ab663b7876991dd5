//! Simulates rows under the real stopping rule, and counts how often the interval holds the truth.
//! `cargo test --test coverage -- --nocapture` prints the figures.

use benchrun_core::stats::{PROCESS_SPREAD, StoppingRule, paired_speedup};
use fastrand::Rng;

const TRIALS: usize = 2000;
const TRUTH: f64 = 1.3;

/// Each is in logarithms of time.
#[derive(Clone, Copy, Default)]
struct Noise {
    jitter: f64,
    /// Of each process's jitter, from one of its samples to the next.
    correlation: f64,
    /// Shared by both cells: a slope for each sample, and a random walk of like size.
    drift: f64,
    /// The share of samples that are 30% to 300% slower.
    outliers: f64,
    /// The standard deviation of a process's own offset.
    process: f64,
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

fn sampled(rng: &mut Rng, noise: Noise, rule: StoppingRule, round_s: f64) -> [Vec<f64>; 2] {
    let offsets = [TRUTH.ln(), 0.0].map(|mean| mean + noise.process * normal(rng));
    let mut jitter = [normal(rng), normal(rng)];
    let mut samples = [Vec::new(), Vec::new()];
    let (mut order, mut drift) = ([0, 1], 0.0);
    loop {
        for cell in order {
            drift += noise.drift * (1.0 + normal(rng));
            let fresh = (1.0 - noise.correlation.powi(2)).sqrt() * normal(rng);
            jitter[cell] = noise.correlation * jitter[cell] + fresh;
            let mut time = (offsets[cell] + drift + noise.jitter * jitter[cell]).exp();
            if rng.f64() < noise.outliers {
                time *= 1.3 + 2.7 * rng.f64();
            }
            samples[cell].push(time);
        }
        order.reverse();
        let elapsed_s = samples[0].len() as f64 * round_s;
        if rule.is_met(&[&samples[0], &samples[1]], true, elapsed_s, |_| 0.0) {
            return samples;
        }
    }
}

fn coverage(noise: Noise, rule: StoppingRule, round_s: f64, repeats: usize) -> f64 {
    let mut rng = Rng::with_seed(7);
    let covered = (0..TRIALS).filter(|_| {
        let bouts: Vec<_> = (0..repeats)
            .map(|_| sampled(&mut rng, noise, rule, round_s))
            .collect();
        let pairs: Vec<_> = bouts.iter().map(|[b, c]| (&b[..], &c[..])).collect();
        let [low, high] = paired_speedup(&pairs).interval().unwrap();
        (low..=high).contains(&TRUTH)
    });
    covered.count() as f64 / TRIALS as f64
}

#[test]
fn intervals_cover_the_truth_under_drift_correlated_noise_and_outliers() {
    let mut least: f64 = 1.0;
    for jitter in [0.003, 0.01, 0.05] {
        let plain = Noise {
            jitter,
            process: 0.001,
            ..Noise::default()
        };
        let (drift, correlation, outliers) = (0.002, 0.5, 0.1);
        let all = Noise {
            drift,
            correlation,
            outliers,
            ..plain
        };
        for (name, noise) in [
            ("plain", plain),
            ("drift", Noise { drift, ..plain }),
            (
                "correlated",
                Noise {
                    correlation,
                    ..plain
                },
            ),
            ("outliers", Noise { outliers, ..plain }),
            ("all three", all),
        ] {
            let figures = [
                coverage(noise, StoppingRule::FULL, 0.005, 1),
                coverage(noise, StoppingRule::FULL, 0.1, 1),
                coverage(noise, StoppingRule::FULL, 1.0, 1),
                coverage(noise, StoppingRule::QUICK, 0.002, 1),
            ];
            println!("{name:10} at {jitter}: fast, slow, very slow, quick: {figures:?}");
            least = figures.into_iter().fold(least, f64::min);
        }
    }
    assert!(least >= 0.93, "the least coverage is {least}");
}

#[test]
fn repeats_cover_a_spread_between_processes_that_one_pair_misses() {
    let noise = Noise {
        jitter: 0.003,
        process: 0.02,
        ..Noise::default()
    };
    assert!(coverage(noise, StoppingRule::FULL, 0.005, 1) < 0.5);
    for repeats in [2, 3, 5, 10] {
        let covered = coverage(noise, StoppingRule::FULL, 0.005, repeats);
        println!("{repeats} repeats: {covered}");
        assert!(covered >= 0.93, "{repeats} repeats cover {covered}");
    }
}

#[test]
fn one_pair_never_claims_more_than_processes_allow() {
    let (baseline, cell) = (vec![2.0; 1000], vec![1.0; 1000]);
    let [low, high] = paired_speedup(&[(&baseline, &cell)]).interval().unwrap();
    assert!(high / 2.0 >= 1.0 + PROCESS_SPREAD && 2.0 / low >= 1.0 + PROCESS_SPREAD);
    assert!(high / low < 1.01);
}

#[test]
fn sampling_stops_early_when_quiet_and_at_the_budget_when_not() {
    let rounds = |jitter| {
        let noise = Noise {
            jitter,
            ..Noise::default()
        };
        sampled(&mut Rng::with_seed(1), noise, StoppingRule::FULL, 0.02)[0].len()
    };
    assert_eq!((rounds(0.001), rounds(0.2)), (24, 100));
}

#[test]
fn short_launches_are_not_sampled_beyond_what_their_processes_differ_by() {
    let (steady, drifting) = ([1.0; 24], [[0.99; 12], [1.01; 12]].concat());
    let cells = [&steady[..], &drifting];
    for has_baseline in [true, false] {
        let is_met = |spread| StoppingRule::FULL.is_met(&cells, has_baseline, 0.0, |_| spread);
        assert!(is_met(0.025) && !is_met(0.0025));
    }
}
