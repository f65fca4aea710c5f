# The 51 tasks of TabArena v0.1: the three folds of each one's first repeat.
# This is not TabArena's protocol, which bags and tunes its models, and uses further repeats.
# `source` says where a table comes from; `dataset` is where AMLB finds its fold files.

- {name: __defaults__, folds: 3}

- name: airfoil_self_noise
  source: {openml_data: 46904, openml_task: 363612, rows: 1503}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/airfoil_self_noise', target: target, type: regression}

- name: Amazon_employee_access
  source: {openml_data: 46905, openml_task: 363613, rows: 32769}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Amazon_employee_access', target: target, type: binary}

- name: anneal
  source: {openml_data: 46906, openml_task: 363614, rows: 898}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/anneal', target: target, type: multiclass}

- name: Another-Dataset-on-used-Fiat-500
  source: {openml_data: 46907, openml_task: 363615, rows: 1538}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Another-Dataset-on-used-Fiat-500', target: target, type: regression}

- name: APSFailure
  source: {openml_data: 46908, openml_task: 363616, rows: 76000}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/APSFailure', target: target, type: binary}

- name: bank-marketing
  source: {openml_data: 46910, openml_task: 363618, rows: 45211}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/bank-marketing', target: target, type: binary}

- name: Bank_Customer_Churn
  source: {openml_data: 46911, openml_task: 363619, rows: 10000}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Bank_Customer_Churn', target: target, type: binary}

- name: Bioresponse
  source: {openml_data: 46912, openml_task: 363620, rows: 3751}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Bioresponse', target: target, type: binary}

- name: blood-transfusion-service-center
  source: {openml_data: 46913, openml_task: 363621, rows: 748}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/blood-transfusion-service-center', target: target, type: binary}

- name: churn
  source: {openml_data: 46915, openml_task: 363623, rows: 5000}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/churn', target: target, type: binary}

- name: coil2000_insurance_policies
  source: {openml_data: 46916, openml_task: 363624, rows: 9822}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/coil2000_insurance_policies', target: target, type: binary}

- name: concrete_compressive_strength
  source: {openml_data: 46917, openml_task: 363625, rows: 1030}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/concrete_compressive_strength', target: target, type: regression}

- name: credit-g
  source: {openml_data: 46918, openml_task: 363626, rows: 1000}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/credit-g', target: target, type: binary}

- name: credit_card_clients_default
  source: {openml_data: 46919, openml_task: 363627, rows: 30000}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/credit_card_clients_default', target: target, type: binary}

- name: customer_satisfaction_in_airline
  source: {openml_data: 46920, openml_task: 363628, rows: 129880}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/customer_satisfaction_in_airline', target: target, type: binary}

- name: diabetes
  source: {openml_data: 46921, openml_task: 363629, rows: 768}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/diabetes', target: target, type: binary}

- name: Diabetes130US
  source: {openml_data: 46922, openml_task: 363630, rows: 71518}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Diabetes130US', target: target, type: binary}

- name: diamonds
  source: {openml_data: 46923, openml_task: 363631, rows: 53940}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/diamonds', target: target, type: regression}

- name: E-CommereShippingData
  source: {openml_data: 46924, openml_task: 363632, rows: 10999}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/E-CommereShippingData', target: target, type: binary}

- name: Fitness_Club
  source: {openml_data: 46927, openml_task: 363671, rows: 1500}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Fitness_Club', target: target, type: binary}

- name: Food_Delivery_Time
  source: {openml_data: 46928, openml_task: 363672, rows: 45451}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Food_Delivery_Time', target: target, type: regression}

- name: GiveMeSomeCredit
  source: {openml_data: 46929, openml_task: 363673, rows: 150000}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/GiveMeSomeCredit', target: target, type: binary}

- name: hazelnut-spread-contaminant-detection
  source: {openml_data: 46930, openml_task: 363674, rows: 2400}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/hazelnut-spread-contaminant-detection', target: target, type: binary}

- name: healthcare_insurance_expenses
  source: {openml_data: 46931, openml_task: 363675, rows: 1338}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/healthcare_insurance_expenses', target: target, type: regression}

- name: heloc
  source: {openml_data: 46932, openml_task: 363676, rows: 10459}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/heloc', target: target, type: binary}

- name: hiva_agnostic
  source: {openml_data: 46933, openml_task: 363677, rows: 3845}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/hiva_agnostic', target: target, type: multiclass}

- name: houses
  source: {openml_data: 46934, openml_task: 363678, rows: 20640}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/houses', target: target, type: regression}

- name: HR_Analytics_Job_Change_of_Data_Scientists
  source: {openml_data: 46935, openml_task: 363679, rows: 19158}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/HR_Analytics_Job_Change_of_Data_Scientists', target: target, type: binary}

- name: in_vehicle_coupon_recommendation
  source: {openml_data: 46937, openml_task: 363681, rows: 12684}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/in_vehicle_coupon_recommendation', target: target, type: binary}

- name: Is-this-a-good-customer
  source: {openml_data: 46938, openml_task: 363682, rows: 1723}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Is-this-a-good-customer', target: target, type: binary}

- name: kddcup09_appetency
  source: {openml_data: 46939, openml_task: 363683, rows: 50000}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/kddcup09_appetency', target: target, type: binary}

- name: Marketing_Campaign
  source: {openml_data: 46940, openml_task: 363684, rows: 2240}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/Marketing_Campaign', target: target, type: binary}

- name: maternal_health_risk
  source: {openml_data: 46941, openml_task: 363685, rows: 1014}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/maternal_health_risk', target: target, type: multiclass}

- name: miami_housing
  source: {openml_data: 46942, openml_task: 363686, rows: 13776}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/miami_housing', target: target, type: regression}

- name: MIC
  source: {openml_data: 46980, openml_task: 363711, rows: 1699}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/MIC', target: target, type: multiclass}

- name: NATICUSdroid
  source: {openml_data: 46969, openml_task: 363689, rows: 7491}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/NATICUSdroid', target: target, type: binary}

- name: online_shoppers_intention
  source: {openml_data: 46947, openml_task: 363691, rows: 12330}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/online_shoppers_intention', target: target, type: binary}

- name: physiochemical_protein
  source: {openml_data: 46949, openml_task: 363693, rows: 45730}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/physiochemical_protein', target: target, type: regression}

- name: polish_companies_bankruptcy
  source: {openml_data: 46950, openml_task: 363694, rows: 5910}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/polish_companies_bankruptcy', target: target, type: binary}

- name: qsar-biodeg
  source: {openml_data: 46952, openml_task: 363696, rows: 1054}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/qsar-biodeg', target: target, type: binary}

- name: QSAR-TID-11
  source: {openml_data: 46953, openml_task: 363697, rows: 5742}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/QSAR-TID-11', target: target, type: regression}

- name: QSAR_fish_toxicity
  source: {openml_data: 46954, openml_task: 363698, rows: 907}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/QSAR_fish_toxicity', target: target, type: regression}

- name: SDSS17
  source: {openml_data: 46955, openml_task: 363699, rows: 78053}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/SDSS17', target: target, type: multiclass}

- name: seismic-bumps
  source: {openml_data: 46956, openml_task: 363700, rows: 2584}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/seismic-bumps', target: target, type: binary}

- name: splice
  source: {openml_data: 46958, openml_task: 363702, rows: 3190}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/splice', target: target, type: multiclass}

- name: students_dropout_and_academic_success
  source: {openml_data: 46960, openml_task: 363704, rows: 4424}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/students_dropout_and_academic_success', target: target, type: multiclass}

- name: superconductivity
  source: {openml_data: 46961, openml_task: 363705, rows: 21263}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/superconductivity', target: target, type: regression}

- name: taiwanese_bankruptcy_prediction
  source: {openml_data: 46962, openml_task: 363706, rows: 6819}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/taiwanese_bankruptcy_prediction', target: target, type: binary}

- name: website_phishing
  source: {openml_data: 46963, openml_task: 363707, rows: 1353}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/website_phishing', target: target, type: multiclass}

- name: wine_quality
  source: {openml_data: 46964, openml_task: 363708, rows: 6497}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/wine_quality', target: target, type: regression}

- name: jm1
  source: {openml_data: 46979, openml_task: 363712, rows: 10885}
  dataset: {path: '{input}/amlb-tabpfn/tabarena/jm1', target: target, type: binary}
