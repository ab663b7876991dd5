//! Order statistics. Each needs at least one value.

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

pub fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// By nearest rank: the least value that 90% of the values do not exceed.
pub fn p90(values: &[f64]) -> f64 {
    sorted(values)[(9 * values.len()).div_ceil(10) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median(&[4.0, 1.0, 9.0, 2.0]), 3.0);
        assert_eq!(median(&[4.0, 1.0, 9.0]), 4.0);
    }

    #[test]
    fn p90_is_the_least_sample_with_nine_tenths_at_or_below_it() {
        let mut rng = fastrand::Rng::with_seed(0);
        for count in 1..200 {
            let values: Vec<f64> = (0..count).map(|_| rng.f64()).collect();
            let found = p90(&values);
            let below = values.iter().filter(|&&v| v < found).count();
            assert!(values.contains(&found));
            assert!(10 * below < 9 * count && 10 * (below + 1) >= 9 * count);
        }
    }
}
