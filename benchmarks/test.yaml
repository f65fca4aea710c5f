# Three tables that ship with scikit-learn, so that no network is needed.
# `source` says where a table comes from; `dataset` is where AMLB finds its fold files.

- name: iris
  source: {sklearn: iris}
  dataset: {path: '{input}/amlb-tabpfn/test/iris', target: target, type: multiclass}

- name: wine
  source: {sklearn: wine}
  dataset: {path: '{input}/amlb-tabpfn/test/wine', target: target, type: multiclass}

- name: breast_cancer
  source: {sklearn: breast_cancer}
  dataset: {path: '{input}/amlb-tabpfn/test/breast_cancer', target: target, type: binary}
