"""Times equilib beside its peers. Each section is a module whose `run(quick, folder)` prints Markdown tables."""
