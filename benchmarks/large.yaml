# The 5 larger tables of the early-exit paper.
# `source` says where a table comes from; `dataset` is where AMLB finds its fold files.

- {name: __defaults__, folds: 10}

- name: ada
  id: openml.org/t/190411
  source: {openml_data: 41156, openml_task: 190411}
  dataset: {path: '{input}/amlb-tabpfn/large/ada', target: target, type: binary}

# The paper prints id 49791; 40701 is the churn table of that shape.
- name: churn
  id: openml.org/t/359968
  source: {openml_data: 40701, openml_task: 359968}
  dataset: {path: '{input}/amlb-tabpfn/large/churn', target: target, type: binary}

- name: phoneme
  id: openml.org/t/168350
  source: {openml_data: 1489, openml_task: 168350}
  dataset: {path: '{input}/amlb-tabpfn/large/phoneme', target: target, type: binary}

- name: Satellite
  id: openml.org/t/359975
  source: {openml_data: 40900, openml_task: 359975}
  dataset: {path: '{input}/amlb-tabpfn/large/Satellite', target: target, type: binary}

- name: sylvine
  id: openml.org/t/359972
  source: {openml_data: 41146, openml_task: 359972}
  dataset: {path: '{input}/amlb-tabpfn/large/sylvine', target: target, type: binary}
