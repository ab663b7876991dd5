//! `benchrun._core`. Its stub, with the documentation, is python/benchrun/_core.pyi.

use pyo3::prelude::*;

pyo3::import_exception!(benchrun.errors, BenchrunError);

fn raise(error: benchrun_core::Error) -> PyErr {
    BenchrunError::new_err(error.to_string())
}

#[pymodule]
mod _core {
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
    }

    #[pymethods]
    impl Journal {
        #[new]
        fn new(folder: PathBuf) -> PyResult<Self> {
            let journal = benchrun_core::Journal::open(&folder).map_err(raise)?;
            Ok(Self(Some(Arc::new(Mutex::new(journal)))))
        }

        fn mend(&self) -> PyResult<()> {
            let shared = self.shared()?;
            let mut journal = shared.lock().unwrap_or_else(|e| e.into_inner());
            journal.mend().map_err(raise)
        }

        fn close(&mut self) {
            self.0 = None;
        }
    }

    #[pyclass(frozen)]
    struct Sweep(benchrun_core::Sweep);

    #[pymethods]
    impl Sweep {
        #[new]
        fn new(plan: &str, journal: &Journal) -> PyResult<Self> {
            let plan = Plan::from_json(plan).map_err(raise)?;
            Ok(Self(benchrun_core::Sweep::start(plan, journal.shared()?)))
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
}
