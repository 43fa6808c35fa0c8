"""Input past these sizes is refused before any work is done. Each is far above real use."""

FORMULA_CHARACTERS = 100_000
FORMULA_NESTING = 100
FORMULA_TERMS = 1_000
FORMULA_OPERATIONS = 50_000
COORDINATES = 10_000_000
ARRAY_AXES = 16
ARRAY_ENTRIES = 50_000_000
SCENARIO_BYTES = 20 * 2**20
DATA_BYTES = 2**30
SAMPLES = 10**13

# Not a refusal: above this many coordinates no square matrix is formed, and `covariance` is null.
DENSE_COORDINATES = 2_000
