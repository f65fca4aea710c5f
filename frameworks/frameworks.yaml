# Both hosts read this file. AMLB passes `setup_args` to the adapter's setup: repeat the name there.

Boosted-TabPFN:
  module: tabpfn_ext.adapters.forest_tabpfn
  version: &version '0.3.0'
  description: The one to use. Boosted trees and a kernel ridge, refined by TabPFN in the leaves of randomised trees
  setup_args: [Boosted-TabPFN]
  params: {boosting: true}

TabPFN:
  module: tabpfn_ext.adapters.stock_tabpfn
  version: *version
  description: Stock TabPFN v2; above max_rows, on a seeded subsample
  setup_args: [TabPFN]
  params: {max_rows: 10000, n_estimators: 4}

Subsampled-TabPFN:
  module: tabpfn_ext.adapters.subsampled_tabpfn
  version: *version
  description: One random context
  setup_args: [Subsampled-TabPFN]
  params: {n_rows: 1024}

RandomForest:
  module: tabpfn_ext.adapters.random_forest
  version: *version
  description: scikit-learn's random forest with its defaults; the leaderboard's reference
  setup_args: [RandomForest]

EarlyExit-TabPFN:
  module: tabpfn_ext.adapters.early_exit_tabpfn
  version: *version
  description: Stops at the first layer whose mean entropy is below the threshold
  setup_args: [EarlyExit-TabPFN]
  params: {threshold: 0.1, max_rows: 10000}

EarlyExit-TabPFN-auto:
  module: tabpfn_ext.adapters.early_exit_tabpfn
  version: *version
  description: Chooses its depth while fitting, with no threshold to tune
  setup_args: [EarlyExit-TabPFN-auto]
  params: {threshold: auto, max_rows: 10000}

LE-TabPFN:
  module: tabpfn_ext.adapters.le_tabpfn
  version: *version
  description: Each query's context is its nearest rows in TabPFN's own embedding
  setup_args: [LE-TabPFN]
  params: {n_neighbors: 1024}

LE-TabPFN-shared:
  module: tabpfn_ext.adapters.le_tabpfn
  version: *version
  description: Nearby queries share cached local contexts
  setup_args: [LE-TabPFN-shared]
  params: {contexts: shared, n_neighbors: auto}

LE-EarlyExit-TabPFN:
  module: tabpfn_ext.adapters.le_tabpfn
  version: *version
  description: Shared local contexts, with an early exit (classification only)
  setup_args: [LE-EarlyExit-TabPFN]
  params: {contexts: shared, n_neighbors: auto, early_exit: true}

FullDepth-TabPFN:
  module: tabpfn_ext.adapters.full_depth_tabpfn
  version: *version
  description: Stock's ensemble on our engine, with no exit; the baseline of an exit's speed-up
  setup_args: [FullDepth-TabPFN]
  params: {max_rows: 10000}

Forest-TabPFN:
  module: tabpfn_ext.adapters.forest_tabpfn
  version: *version
  description: Boosted-TabPFN without its boosted trees
  setup_args: [Forest-TabPFN]
  params: {boosting: false}

BaseModels:
  module: tabpfn_ext.adapters.forest_tabpfn
  version: *version
  description: Boosted-TabPFN's base models alone, which show what TabPFN adds
  setup_args: [BaseModels]
  params: {n_trees: 0}

BoostedTrees:
  module: tabpfn_ext.adapters.boosted_trees
  version: *version
  description: scikit-learn's boosted trees, cross-fitted
  setup_args: [BoostedTrees]

CatBoost:
  module: tabpfn_ext.adapters.catboost
  version: *version
  description: CatBoost with its defaults; needs the extra `catboost`
  setup_args: [CatBoost]
