# AMLB needs a number for each limit. Our runner reads a week as no time limit;
# both hosts read -1 as every core.
default: {folds: 10, max_runtime_seconds: 604800, cores: -1}
gpu: {folds: 10, max_runtime_seconds: 604800, cores: -1}  # as default, but insists on a GPU

# AMLB's own names, with its values.
test: {folds: 2, max_runtime_seconds: 600, cores: 4}
1h4c: {folds: 10, max_runtime_seconds: 3600, cores: 4}
1h8c: {folds: 10, max_runtime_seconds: 3600, cores: 8, min_vol_size_mb: 16384}
4h8c: {folds: 10, max_runtime_seconds: 14400, cores: 8, min_vol_size_mb: 65536}
8h8c: {folds: 10, max_runtime_seconds: 28800, cores: 8, min_vol_size_mb: 131072}
