#!/usr/bin/env bash
# Measures the docs' figures, and rewrites their tables and plots. Run it again to resume.
# It takes about two hours on two cores, and needs the extra `test`. TABLES holds the built-in
# suites' offline copies, and the folders `unseen`, `tuning` and `mixed`, each with a suite.yaml.
set -euo pipefail
TABPFN_EXT_DATA=$(realpath "${1:?usage: measure.sh TABLES}")
export TABPFN_EXT_DATA
cd "$(dirname "$0")/../.."
out=results/figures
mkdir -p $out
python docs/figures/official_size.py $out

# run FOLDER FRAMEWORKS SUITE [OPTIONS]. Each of the two workers has one core.
run() { tabpfn-ext run "${@:2}" -p 2 -o "$out/runs/$1" --resume; }
speed() { tabpfn-ext speed -o "$out/speed-$1.csv" "${@:2}"; }
study() { tabpfn-ext study "$@" --backbone mini -o $out/studies; }

ours=Boosted-TabPFN,BaseModels,CatBoost,Forest-TabPFN,RandomForest
local=LE-TabPFN-shared,Subsampled-TabPFN
run mixed $ours "$TABPFN_EXT_DATA/mixed/suite.yaml" --backbone mini
run tuning $ours "$TABPFN_EXT_DATA/tuning/suite.yaml" --backbone mini
run large $ours,$local large -f 0 1 2 --backbone mini
run regression $ours,$local regression --backbone mini
run localization $ours,$local localization -f 0 1 2 --backbone mini \
    -t adult-census electricity eeg-eye-state Higgs Covertype
run pmlbmini $ours,LE-TabPFN,FullDepth-TabPFN,EarlyExit-TabPFN-auto pmlbmini --backbone mini

unseen=$TABPFN_EXT_DATA/unseen/suite.yaml
run unseen $ours "$unseen" --backbone mini
# Stock TabPFN takes minutes for a fold of the long tables, and refuses the 11 classes of texture.
run unseen-first-fold Boosted-TabPFN,BaseModels,CatBoost,TabPFN "$unseen" -f 0 --backbone mini \
    -t 2dplanes BNG_lowbwt BNG_echoMonths ERA allbp analcatdata_dmft banana breast_w credit_a \
    kr_vs_kp mfeat_karhunen mfeat_morphological tokyo1
tabpfn-ext leaderboard $out/runs/unseen-first-fold --reference CatBoost -o $out/leaderboard
for weights in wide wide-regression; do  # each skips the other type of task
    run official-size Boosted-TabPFN "$unseen" -f 0 --backbone $out/$weights.ckpt
done

for weights in mini $out/wide.ckpt $out/wide-regression.ckpt; do
    OMP_NUM_THREADS=1 speed "predict-$(basename $weights)" --case predict --backbone $weights
done
speed small --case ensemble --suite pmlbmini --backbone mini
speed large --case ensemble --suite large -t phoneme sylvine --backbone mini
speed official --case official-size --suite pmlbmini --backbone mini --engine native --engine torch --repeats 1
speed local --case forest --suite large --repeats 1 --backbone mini
speed per-query --case localization --repeats 1 --sample 100 --stock-sample 20 --backbone mini
speed scale --case scale --size 1000000 --backbone mini

python docs/figures/time_shap.py
python docs/figures/time_long_file.py

study thresholds pmlbmini
study layers pmlbmini
study localization
study readout
study bias-variance --set datasets=5
python docs/figures/interval_coverage.py
python docs/figures/collect.py $out
python docs/figures/make_tables.py
