- name: wine
  folds: 3
  source: {sklearn: wine}
  dataset: {path: '{input}/amlb-tabpfn/quick/wine', target: target, type: multiclass}
