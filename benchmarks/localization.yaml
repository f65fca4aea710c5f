# The 6 tables of the localization paper.
# `source` says where a table comes from; `dataset` is where AMLB finds its fold files.

- {name: __defaults__, folds: 10}

- name: adult-census
  id: openml.org/t/3953
  source: {openml_data: 1119, openml_task: 3953, rows: 32561}
  dataset: {path: '{input}/amlb-tabpfn/localization/adult-census', target: target, type: binary}

- name: electricity
  id: openml.org/t/219
  source: {openml_data: 151, openml_task: 219, rows: 45312}
  dataset: {path: '{input}/amlb-tabpfn/localization/electricity', target: target, type: binary}

- name: eeg-eye-state
  id: openml.org/t/14951
  source: {openml_data: 1471, openml_task: 14951, rows: 14980}
  dataset: {path: '{input}/amlb-tabpfn/localization/eeg-eye-state', target: target, type: binary}

- name: Higgs
  id: openml.org/t/146606
  source: {openml_data: 23512, openml_task: 146606, rows: 98050}
  dataset: {path: '{input}/amlb-tabpfn/localization/Higgs', target: target, type: binary}

- name: Covertype
  id: openml.org/t/7593
  source: {openml_data: 1596, openml_task: 7593, rows: 581012}
  dataset: {path: '{input}/amlb-tabpfn/localization/Covertype', target: target, type: multiclass}

- name: MiniBooNE
  id: openml.org/t/168335
  source: {openml_data: 41150, openml_task: 168335, rows: 130064}
  dataset: {path: '{input}/amlb-tabpfn/localization/MiniBooNE', target: target, type: binary}
