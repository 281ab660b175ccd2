name: ztf
description: Supernovae, tidal disruptions, AGN, cataclysmic variables and stars in real ZTF alerts
survey: ztf
classes: [Ia, II, Ibc, IIn, SLSN, TDE, AGN, CV, star]
supernovae: [Ia, II, Ibc, IIn, SLSN]
variables: [AGN, CV, star]
galactic: [CV, star]
sources:
  - path: ztf_labelled/supernovae
    about: Real alerts of supernovae with spectroscopic types, 2018 to 2024, by way of ALeRCE (Förster et al. 2021)
  - path: ztf_labelled/tde_alerts
    about: Real alerts of tidal disruptions (Llamas Lanza et al. 2025)
    weight: 1.5
  - path: ztf_labelled/fink_tns
    about: Real alerts with TNS types, by way of Fink (Möller et al. 2021, Leoni et al. 2022)
    weight: 1.7
  - path: ztf_labelled/young_stars
    about: Real alerts of young and variable stars with SIMBAD types (COIN)
    weight: 0.5
  - path: ztf_labelled/packets
    form: packets
    about: Real packets with their context; the stars and AGN are SIMBAD and VSX matches by position
  - path: ztf_bts
    about: Real alerts of Bright Transient Survey supernovae, by way of ANTARES (Demianenko et al. 2023)
    weight: 0.5
  - path: ztf_labelled/tde_forced
    form: difference
    zero_point: 31.4
    about: ZTF forced photometry of tidal disruptions (Mummery et al. 2024)
  - path: variables/ztf_agn
    form: total
    zero_point: 31.4
    weight: 0.07
    shift: [-0.3, 0.8]
    about: ZTF forced photometry of spectroscopic AGN (Ward et al. 2024)
  - path: variables/ztf_stars
    form: total
    weight: 0.2
    shift: [-0.5, 2.5]
    about: ZTF data-release curves of VSX variable stars (Watson et al. 2006)
  - path: variables/sdss_quasars
    survey: {name: sdss, bands: [u, g, r, i, z], wavelengths: [3550, 4690, 6170, 7480, 8930]}
    form: total
    weight: 0.02
    shift: [-1.5, 0]
    about: SDSS Stripe 82 quasars (MacLeod et al. 2012)
  - path: variables/ogle_dwarf_novae
    survey: {name: ogle, bands: [I], wavelengths: [7900]}
    form: total
    weight: 0.12
    shift: [-1.5, 1.5]
    about: OGLE dwarf novae in one band, given a flat spectrum (Mróz et al. 2015)
  - formula: disruption
    label: TDE
    form: difference
    weight: 0.1
    about: 600 tidal disruptions made from a formula, in the ranges of van Velzen et al. 2021 and Yao et al. 2023
  - formula: superoutburst
    label: CV
    form: difference
    weight: 0.1
    about: 600 superoutbursts of dwarf novae made from a formula, in the ranges of Kato 2015
# Kept for tests on real alert packets.
leave_out_ids: [
  ZTF18aaxxewy, ZTF18abiyatb, ZTF18abupgps, ZTF18acbxsgy, ZTF19aayvyfa, ZTF19abvhduf, ZTF19abzrhgq,
  ZTF19acxxwrs, ZTF19acyjzeo, ZTF20aadyyvk, ZTF20aaelulu, ZTF21aavuqzr, ZTF21abfoyac, ZTF21abiblpl,
  ZTF21abiuvdk, ZTF21abprzfg, ZTF21abvicne, ZTF23aatabje, ZTF23aavolri, ZTF23aavvckk, ZTF23aavvdix,
  ZTF23abankfn, ZTF23abaqzym, ZTF23abawdgm, ZTF23abaxkwq, ZTF23abaxtlq, ZTF23abbakmt, ZTF23abbzdoj,
  ZTF23abcvqkd, ZTF23abdhvou, ZTF23abgfxqn, ZTF23abhxvly, ZTF23abhzwll, ZTF23abiahyg, ZTF23abivaby,
  ZTF23abiwnpj, ZTF23abjrdne, ZTF23abjtozz, ZTF23abkixfb, ZTF23abkklxm]
supernovae_only: true  # keeps the cuts for stars, old variables and negative alerts on
real_sky: true
features: event
without_columns: [i_*, r-i_*]
prior: {Ia: 0.48, II: 0.115, Ibc: 0.072, IIn: 0.023, SLSN: 0.025, TDE: 0.035, AGN: 0.11, CV: 0.09, star: 0.05}
alerts:
  curves: 450000
  unsigned: 0.4
  pace: {II: 0.08, Ibc: 0.06, IIn: 0.15, SLSN: 0.12, TDE: 0.3, AGN: 0.25, CV: 0.2, star: 0.1}
  hostless: {CV: 0.3, SLSN: 0.3}
templates: {count: 96, passes: 1, sharpness: 0.2, folds: 3}
teacher: {}
trees:
  rounds: 56
  params: {max_depth: 5, learning_rate: 0.4, colsample_bytree: 0.25, min_child_weight: 5, subsample: 0.4, max_bin: 64}
forecast: {rounds: 110, curves: 350000}
held_out: 0.1
limits:
  - Its supernovae were bright enough for a spectrum, and most peak brighter than magnitude 19. For fainter
    ones expect less skill, and a forecast that is too bright.
  - The prior is a choice, since no unbiased sample of what passes the cuts has labels. It gives TDE and SLSN
    several times their real share, so that they can be the likeliest class. Expect less purity on a stream.
  - Of its training objects, 600 TDEs and 600 CVs are made from formulas.
  - Few real alert curves of TDE, AGN and CV stand behind it, and only about 900 objects with a packet's host
    fields. It has seen no asteroid and no bogus detection, which the cuts must remove.
  - No training supernova has forced photometry or many points in i. Both were imitated, so the i band informs
    the timing and hardly the colour.
