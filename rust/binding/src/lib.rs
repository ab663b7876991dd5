//! `benchrun._core`. Its stub, with the documentation, is python/benchrun/_core.pyi.

use pyo3::prelude::*;

pyo3::import_exception!(benchrun.errors, BenchrunError);

fn raise(error: benchrun_core::Error) -> PyErr {
    BenchrunError::new_err(error.to_string())
}

#[pymodule]
mod _core {
    use std::os::fd::{IntoRawFd, RawFd};
    use std::path::PathBuf;
    use std::sync::{Arc, Mutex};
    use std::time::Duration;

    use benchrun_core::{Plan, stats};
    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;

    use super::raise;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyclass]
    struct Journal(Option<Arc<Mutex<benchrun_core::Journal>>>);

    impl Journal {
        fn shared(&self) -> PyResult<Arc<Mutex<benchrun_core::Journal>>> {
            let closed = || PyValueError::new_err("the journal is closed");
            self.0.clone().ok_or_else(closed)
        }

        fn write(
            &self,
            edit: impl FnOnce(&mut benchrun_core::Journal) -> Result<(), benchrun_core::Error>,
        ) -> PyResult<()> {
            edit(&mut self.shared()?.lock().unwrap_or_else(|e| e.into_inner())).map_err(raise)
        }
    }

    #[pymethods]
    impl Journal {
        #[new]
        fn new(folder: PathBuf) -> PyResult<Self> {
            let journal = benchrun_core::Journal::open(&folder).map_err(raise)?;
            Ok(Self(Some(Arc::new(Mutex::new(journal)))))
        }

        fn mend(&self) -> PyResult<()> {
            self.write(benchrun_core::Journal::mend)
        }

        fn clear(&self) -> PyResult<()> {
            self.write(benchrun_core::Journal::clear)
        }

        fn append(&self, lines: &str) -> PyResult<()> {
            self.write(|journal| journal.append_lines(lines.as_bytes()))
        }

        fn close(&mut self) {
            self.0 = None;
        }
    }

    #[pyclass(frozen)]
    struct Pool(Arc<benchrun_core::Pool>);

    #[pymethods]
    impl Pool {
        #[new]
        fn new() -> Self {
            Self(Arc::default())
        }

        fn admit_caller(&self) -> PyResult<RawFd> {
            Ok(self.0.admit_caller()?.into_raw_fd())
        }

        fn close(&self, py: Python<'_>) {
            py.detach(|| self.0.clear());
        }
    }

    #[pyclass(frozen)]
    struct Sweep(benchrun_core::Sweep);

    #[pymethods]
    impl Sweep {
        #[new]
        fn new(plan: &str, journal: Option<&Journal>, pool: &Pool) -> PyResult<Self> {
            let plan = Plan::from_json(plan).map_err(raise)?;
            let journal = journal.map(Journal::shared).transpose()?;
            Ok(Self(benchrun_core::Sweep::start(
                plan,
                journal,
                Arc::clone(&pool.0),
            )))
        }

        fn next_event(&self, py: Python<'_>, patience_s: f64) -> Option<String> {
            py.detach(|| self.0.next_event(Duration::from_secs_f64(patience_s)))
        }

        fn stop(&self) {
            self.0.stop();
        }
    }

    #[pyfunction]
    fn summarize(samples_s: Vec<f64>) -> PyResult<(f64, Option<[f64; 2]>, f64)> {
        if samples_s.is_empty() {
            return Err(PyValueError::new_err("there are no samples"));
        }
        let time = stats::time(&[&samples_s]);
        Ok((time.value, time.interval(), stats::p90(&samples_s)))
    }

    type Timed = (Vec<Vec<f64>>, Option<[f64; 2]>);
    type Change = (f64, Option<[f64; 2]>, &'static str);
    type Step = (usize, usize, f64, f64, bool);

    fn change(change: stats::Change) -> Change {
        (change.ratio, change.interval, change.verdict.name())
    }

    fn demand_finite(values: &[f64]) -> PyResult<()> {
        if values.is_empty() || values.iter().any(|value| !value.is_finite()) {
            return Err(PyValueError::new_err("give one finite number or more"));
        }
        Ok(())
    }

    #[pyfunction]
    fn changes(
        cells: Vec<(usize, Timed, Timed)>,
        threshold: f64,
    ) -> PyResult<(Vec<Change>, Option<f64>, f64)> {
        let mut matched = Vec::new();
        for (family, (old, old_ci), (new, new_ci)) in cells {
            for side in [&old, &new] {
                demand_finite(side.first().map_or(&[], Vec::as_slice))?;
                side.iter().try_for_each(|samples| demand_finite(samples))?;
            }
            let allowance = stats::allowance(&old, old_ci).max(stats::allowance(&new, new_ci));
            matched.push(stats::Matched {
                family,
                old,
                new,
                allowance,
            });
        }
        let found = stats::changes(&matched, threshold);
        let cells = found.cells.into_iter().map(change).collect();
        Ok((cells, found.overall, found.spread))
    }

    #[pyfunction]
    fn is_suspect(ratio: f64, interval: Option<[f64; 2]>, threshold: f64) -> bool {
        stats::is_suspect(ratio, interval, threshold)
    }

    #[pyfunction]
    fn confirm(ratios: Vec<f64>, suspects: usize, threshold: f64) -> PyResult<Option<Change>> {
        if ratios.iter().any(|ratio| !ratio.ln().is_finite()) {
            return Err(PyValueError::new_err("a ratio must be positive"));
        }
        Ok(stats::confirm(&ratios, suspects, threshold).map(change))
    }

    #[pyfunction]
    fn steps(series: Vec<(Vec<f64>, f64)>, threshold: f64) -> Vec<Vec<Step>> {
        let read = |(times_s, own_error)| stats::Series { times_s, own_error };
        let all: Vec<_> = series.into_iter().map(read).collect();
        let write = |s: &stats::Step| (s.start, s.length, s.before_s, s.after_s, s.is_sure);
        let found = stats::steps(&all, threshold);
        found
            .iter()
            .map(|s| s.iter().map(write).collect())
            .collect()
    }
}
