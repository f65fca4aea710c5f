# Makes this repository a user directory of the AutoML Benchmark: runbenchmark.py ... -u THIS_FOLDER
# `tabpfn-ext prepare` fills the `.plugins` folder.

seed: 0  # as in our own runner; AMLB's default is a random one

frameworks:
  definition_file:
    - '{root}/resources/frameworks.yaml'
    - '{input}/amlb-tabpfn/.plugins/frameworks.yml'
    - '{user}/frameworks/frameworks.yaml'
  allow_duplicates: true  # the last one wins, so our RandomForest replaces AMLB's

benchmarks:
  definition_dir:  # the first one wins, so our `large` and `test` replace AMLB's
    - '{user}/benchmarks'
    - '{input}/amlb-tabpfn/.plugins'
    - '{root}/resources/benchmarks'
  constraints_file:
    - '{root}/resources/constraints.yaml'
    - '{user}/benchmarks/constraints.yaml'
