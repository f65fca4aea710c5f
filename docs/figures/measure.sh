#!/usr/bin/env bash
# Measures the docs' figures with `mini`, and rewrites their tables. Run it again to resume.
# It takes about three hours on two cores, one of them for stock TabPFN on `regression`.
# It needs examples/lightgbm-plugin, shap, and the suites' offline copies as its argument.
set -euo pipefail
TABPFN_EXT_DATA=$(realpath "${1:?usage: measure.sh OFFLINE_COPIES}")
export TABPFN_EXT_DATA
cd "$(dirname "$0")/../.."
out=results/figures

run() { tabpfn-ext run "$@" --backbone mini -p 2 -o $out/runs --resume; }
speed() { tabpfn-ext speed --backbone mini -o "$out/speed-$1.csv" "${@:2}"; }
study() { tabpfn-ext study "$@" --backbone mini -o $out/studies; }

both=Boosted-TabPFN,BoostedTrees,LightGBM,Forest-TabPFN,RandomForest,LE-TabPFN-shared,Subsampled-TabPFN
run $both localization -t adult-census electricity eeg-eye-state Higgs Covertype
run $both large
run Boosted-TabPFN,BoostedTrees,Forest-TabPFN,RandomForest,LE-TabPFN-shared,TabPFN regression
run Boosted-TabPFN,BoostedTrees,LightGBM,Forest-TabPFN,RandomForest,LE-TabPFN,FullDepth-TabPFN,EarlyExit-TabPFN-auto pmlbmini
tabpfn-ext leaderboard $out/runs --benchmark localization --metric auc -o $out/leaderboard

speed small --case ensemble --suite pmlbmini
speed large --case ensemble --suite large -t phoneme sylvine
speed engines --case official-size --suite pmlbmini --precision float32 --engine torch --engine compiled --repeats 1
speed forest --case forest --repeats 1
speed per-query --case localization --repeats 1 --sample 100 --stock-sample 20
speed scale --case scale --size 1000000

study thresholds pmlbmini
study layers pmlbmini
study localization
study readout
study bias-variance --set datasets=5

python docs/figures/time_shap.py
python docs/figures/interval_coverage.py
python docs/figures/collect.py $out
python docs/figures/make_tables.py
