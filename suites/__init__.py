"""The bundled suites: a TOML file and a workload module for each."""
