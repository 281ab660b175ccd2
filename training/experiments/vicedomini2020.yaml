# The figures of Vicedomini et al. (2020, arXiv:2007.01240), in percent. Each table has a figure for each
# score of each column; a result is named COLUMN_SCORE. An "error" is the share of a type that is misclassified.
periodic: # Table 8
  - columns: [forest, nadam, rmsprop, adadelta]
    accuracy: [99, 97, 98, 96]
    purity_non-periodic: [99, 97, 99, 95]
    purity_periodic: [99, 98, 98, 97]
    completeness_non-periodic: [99, 98, 98, 97]
    completeness_periodic: [99, 97, 99, 95]
    f1_non-periodic: [99, 98, 98, 96]
    f1_periodic: [99, 97, 98, 96]
sn-vs-all: # Table 15 and Section 5
  - columns: &all_and_reduced
      [forest, forest_reduced, nadam, nadam_reduced, rmsprop, rmsprop_reduced, adadelta, adadelta_reduced]
    accuracy: [92, 92, 85, 86, 90, 90, 86, 85]
    purity_SN: [91, 91, 85, 86, 91, 91, 86, 84]
    purity_other: [92, 92, 85, 86, 89, 90, 86, 86]
    completeness_SN: [93, 93, 86, 87, 90, 90, 87, 87]
    completeness_other: [90, 90, 84, 85, 90, 90, 85, 83]
    f1_SN: [92, 92, 86, 87, 90, 87, 87, 86]
    f1_other: [91, 91, 84, 86, 90, 86, 86, 84]
  - {columns: [forest], error_Ia: [0.1], error_II: [0.1], error_Ia-91bg: [12], error_Iax: [12]}
  - {columns: [forest], error_AGN: [0.1], error_M-dwarf: [16], error_TDE: [16]}
ia-vs-ii: # Table 17
  - columns: *all_and_reduced
    accuracy: [78, 79, 71, 72, 76, 76, 74, 74]
    purity_Ia: [76, 76, 70, 70, 74, 74, 72, 73]
    purity_II: [81, 81, 72, 73, 78, 78, 75, 74]
    completeness_Ia: [82, 83, 75, 76, 79, 80, 76, 75]
    completeness_II: [74, 74, 67, 67, 73, 71, 71, 72]
    f1_Ia: [79, 79, 72, 73, 77, 77, 74, 74]
    f1_II: [77, 78, 70, 70, 75, 74, 73, 73]
  - columns: [griz_forest_reduced, griz_nadam_reduced, griz_rmsprop_reduced, griz_adadelta_reduced]
    accuracy: [78, 71, 78, 73]
    purity_Ia: [76, 69, 75, 72]
    purity_II: [80, 74, 80, 75]
    completeness_Ia: [82, 77, 82, 77]
    completeness_II: [74, 65, 73, 70]
    f1_Ia: [79, 73, 79, 74]
    f1_II: [77, 69, 76, 72]
spcc-ia-vs-ii: # Table 17
  - columns: *all_and_reduced
    accuracy: [96, 96, 93, 94, 94, 96, 90, 95]
    purity_Ia: [95, 95, 90, 92, 93, 94, 89, 93]
    purity_II: [97, 97, 95, 96, 95, 98, 92, 96]
    completeness_Ia: [97, 97, 96, 96, 95, 98, 92, 96]
    completeness_II: [95, 95, 89, 92, 93, 93, 88, 93]
    f1_Ia: [96, 96, 93, 94, 94, 96, 90, 95]
    f1_II: [96, 96, 92, 94, 94, 95, 90, 95]
ia-vs-slsn: # Tables 19 and 20
  - columns: *all_and_reduced
    accuracy: [88, 87, 81, 82, 85, 82, 71, 70]
    purity_SLSN: [83, 80, 77, 74, 81, 77, 71, 70]
    purity_Ia: [93, 93, 85, 89, 90, 87, 71, 70]
    completeness_SLSN: [94, 95, 87, 92, 91, 89, 71, 70]
    completeness_Ia: [80, 76, 74, 69, 79, 74, 72, 71]
    f1_SLSN: [88, 87, 82, 82, 86, 83, 71, 70]
    f1_Ia: [86, 84, 79, 78, 84, 80, 71, 70]
  - {columns: [forest], error_Ia: [0.1], error_Iax: [35], error_Ia-91bg: [24], error_SLSN: [6]}
six-class: # Tables 22 and 23
  - columns: *all_and_reduced
    accuracy: [66, 62, 53, 55, 60, 61, 48, 48]
    purity_Ia: [79, 79, 68, 71, 73, 76, 62, 59]
    purity_Ia-91bg: [82, 78, 64, 70, 79, 81, 52, 58]
    purity_Iax: [58, 57, 46, 48, 52, 51, 39, 34]
    purity_II: [74, 75, 58, 61, 68, 66, 56, 55]
    purity_Ibc: [40, 42, 32, 34, 34, 35, 32, 32]
    purity_SLSN: [62, 59, 48, 47, 56, 56, 47, 50]
    completeness_Ia: [77, 77, 56, 57, 68, 67, 55, 48]
    completeness_Ia-91bg: [25, 30, 27, 20, 20, 17, 21, 16]
    completeness_Iax: [33, 37, 16, 20, 26, 27, 21, 15]
    completeness_II: [79, 79, 79, 77, 77, 78, 67, 67]
    completeness_Ibc: [64, 57, 47, 47, 54, 58, 38, 47]
    completeness_SLSN: [91, 91, 76, 88, 88, 85, 85, 87]
    f1_Ia: [78, 78, 62, 63, 71, 71, 58, 53]
    f1_Ia-91bg: [39, 44, 38, 31, 32, 28, 30, 26]
    f1_Iax: [42, 45, 23, 29, 35, 35, 27, 21]
    f1_II: [76, 77, 67, 68, 72, 72, 61, 60]
    f1_Ibc: [49, 48, 38, 40, 42, 44, 34, 38]
    f1_SLSN: [73, 72, 59, 62, 68, 67, 61, 63]
  - {columns: [forest], error_Ia: [22.7], error_Ia-91bg: [74.7], error_Iax: [67.4]}
  - {columns: [forest], error_II: [21.3], error_Ibc: [36.1], error_SLSN: [9.2]}
negative-flux: # Tables 11 and 12
  - columns:
      [plasticc_forest_M1, plasticc_forest_M2, plasticc_forest_M3, plasticc_nadam_M1, plasticc_nadam_M2,
       plasticc_nadam_M3, plasticc_rmsprop_M1, plasticc_rmsprop_M2, plasticc_rmsprop_M3,
       plasticc_adadelta_M1, plasticc_adadelta_M2, plasticc_adadelta_M3]
    purity_SN: [86, 91, 85, 77, 84, 83, 85, 89, 87, 80, 85, 85]
    completeness_SN: [94, 93, 91, 82, 78, 85, 83, 89, 91, 84, 86, 87]
    f1_SN: [90, 92, 88, 79, 81, 84, 84, 89, 89, 82, 86, 86]
    purity_other: [93, 92, 90, 80, 78, 84, 83, 88, 90, 82, 85, 86]
    completeness_other: [83, 90, 83, 73, 85, 82, 85, 89, 86, 78, 84, 84]
    f1_other: [88, 91, 86, 76, 81, 83, 84, 88, 88, 80, 85, 85]
  - columns:
      [spcc_forest_M1, spcc_forest_M2, spcc_forest_M3, spcc_nadam_M1, spcc_nadam_M2, spcc_nadam_M3,
       spcc_rmsprop_M1, spcc_rmsprop_M2, spcc_rmsprop_M3, spcc_adadelta_M1, spcc_adadelta_M2, spcc_adadelta_M3]
    purity_Ia: [91, 95, 91, 86, 91, 92, 91, 92, 93, 89, 86, 92]
    completeness_Ia: [94, 97, 93, 92, 92, 94, 93, 96, 94, 92, 88, 92]
    f1_Ia: [93, 96, 92, 89, 92, 93, 92, 94, 94, 91, 87, 92]
    purity_II: [94, 97, 93, 91, 92, 94, 93, 96, 94, 92, 88, 92]
    completeness_II: [91, 95, 91, 86, 91, 92, 91, 92, 93, 89, 85, 92]
    f1_II: [92, 96, 92, 88, 91, 93, 92, 94, 94, 90, 87, 92]
