# The 34 small tables of the early-exit paper, from PMLBmini.
# `source` says where a table comes from; `dataset` is where AMLB finds its fold files.

- {name: __defaults__, folds: 10}

- name: parity5
  id: openml.org/d/40714
  source: {openml_data: 40714}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/parity5', target: target, type: binary}

- name: analcatdata_fraud
  id: openml.org/d/40660
  source: {openml_data: 40660}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_fraud', target: target, type: binary}

- name: aids
  id: openml.org/t/3503
  source: {openml_data: 346, openml_task: 3503}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/aids', target: target, type: binary}

- name: analcatdata_bankruptcy
  id: openml.org/t/3565
  source: {openml_data: 476, openml_task: 3565}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_bankruptcy', target: target, type: binary}

- name: analcatdata_japansolvent
  id: openml.org/t/3558
  source: {openml_data: 467, openml_task: 3558}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_japansolvent', target: target, type: binary}

- name: analcatdata_asbestos
  id: openml.org/t/3550
  source: {openml_data: 459, openml_task: 3550}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_asbestos', target: target, type: binary}

- name: lupus
  id: openml.org/t/3562
  source: {openml_data: 472, openml_task: 3562}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/lupus', target: target, type: binary}

- name: postoperative-patient-data
  id: openml.org/t/146210
  source: {openml_data: 40683, openml_task: 146210}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/postoperative-patient-data', target: target, type: binary}

- name: analcatdata_cyyoung9302
  id: openml.org/t/3568
  source: {openml_data: 479, openml_task: 3568}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_cyyoung9302', target: target, type: binary}

- name: analcatdata_cyyoung8092
  id: openml.org/t/3556
  source: {openml_data: 465, openml_task: 3556}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_cyyoung8092', target: target, type: binary}

- name: analcatdata_creditscore
  id: openml.org/t/3552
  source: {openml_data: 461, openml_task: 3552}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_creditscore', target: target, type: binary}

# The paper's id: its target is the last base, not the promoter label.
- name: molecular-biology_promoters
  id: openml.org/t/3819
  source: {openml_data: 956, openml_task: 3819}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/molecular-biology_promoters', target: target, type: binary}

- name: analcatdata_boxing1
  id: openml.org/t/3540
  source: {openml_data: 448, openml_task: 3540}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_boxing1', target: target, type: binary}

- name: mux6
  id: openml.org/d/40681
  source: {openml_data: 40681}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/mux6', target: target, type: binary}

- name: analcatdata_boxing2
  id: openml.org/t/3538
  source: {openml_data: 444, openml_task: 3538}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_boxing2', target: target, type: binary}

- name: corral
  id: openml.org/d/40669
  source: {openml_data: 40669}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/corral', target: target, type: binary}

- name: backache
  id: openml.org/t/3554
  source: {openml_data: 463, openml_task: 3554}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/backache', target: target, type: binary}

- name: prnn_crabs
  id: openml.org/t/3539
  source: {openml_data: 446, openml_task: 3539}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/prnn_crabs', target: target, type: binary}

- name: sonar
  id: openml.org/t/39
  source: {openml_data: 40, openml_task: 39}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/sonar', target: target, type: binary}

- name: biomed
  id: openml.org/d/481
  source: {openml_data: 481, target: class}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/biomed', target: target, type: binary}

- name: prnn_synth
  id: openml.org/t/3555
  source: {openml_data: 464, openml_task: 3555}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/prnn_synth', target: target, type: binary}

- name: analcatdata_lawsuit
  id: openml.org/t/3542
  source: {openml_data: 450, openml_task: 3542}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/analcatdata_lawsuit', target: target, type: binary}

- name: SPECT
  id: openml.org/t/3495
  source: {openml_data: 336, openml_task: 3495}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/SPECT', target: target, type: binary}

- name: heart-statlog
  id: openml.org/t/52
  source: {openml_data: 53, openml_task: 52}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/heart-statlog', target: target, type: binary}

- name: hepatitis
  id: openml.org/t/54
  source: {openml_data: 55, openml_task: 54}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/hepatitis', target: target, type: binary}

- name: breast-cancer
  id: openml.org/t/145799
  source: {openml_data: 13, openml_task: 145799}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/breast-cancer', target: target, type: binary}

# The 0/1 target is numeric on OpenML, so there is no classification task.
- name: hungarian
  id: openml.org/d/231
  source: {openml_data: 231, target: num}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/hungarian', target: target, type: binary}

- name: cleve
  id: openml.org/d/40710
  source: {openml_data: 40710}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/cleve', target: target, type: binary}

- name: haberman
  id: openml.org/t/42
  source: {openml_data: 43, openml_task: 42}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/haberman', target: target, type: binary}

- name: SPECTF
  id: openml.org/t/3496
  source: {openml_data: 337, openml_task: 3496}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/SPECTF', target: target, type: binary}

- name: ionosphere
  id: openml.org/t/57
  source: {openml_data: 59, openml_task: 57}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/ionosphere', target: target, type: binary}

- name: colic
  id: openml.org/t/27
  source: {openml_data: 27, openml_task: 27}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/colic', target: target, type: binary}

- name: vote
  id: openml.org/d/56
  source: {openml_data: 56, target: Class}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/vote', target: target, type: binary}

- name: irish
  id: openml.org/t/3543
  source: {openml_data: 451, openml_task: 3543}
  dataset: {path: '{input}/amlb-tabpfn/pmlbmini/irish', target: target, type: binary}
