name: rubin
description: Supernovae, tidal disruptions, kilonovae, AGN, cataclysmic variables and stars in real Rubin alerts
survey: lsst
classes:
  Ia: [Ia, Ia-91bg, Iax]
  II: [II]
  Ibc: [Ibc]
  IIn: [IIn]
  SLSN: [SLSN]
  TDE: [TDE]
  KN: [KN]
  AGN: [AGN]
  CV: [CV]
  star: [star, RRL, Mira, EB, M-dwarf, microlens]
supernovae: [Ia, II, Ibc, IIn, SLSN]
variables: [AGN, CV, star]
galactic: [CV, star]
sources:
  - path: plasticc/plasticc_train_lightcurves.csv.gz
    metadata: plasticc/plasticc_train_metadata.csv.gz
    about: The PLAsTiCC simulation's training set (Kessler et al. 2019)
    simulated: true
    zero_point: 27.5
    weight: 0.6
    own_nights: 0.4
    shift: [0, 0.5]
    leave_out: 0.15
  - path: plasticc/plasticc_test_sample_lightcurves.csv.gz
    metadata: plasticc/plasticc_test_sample_metadata.csv.gz
    about: Fainter supernovae of PLAsTiCC's test set
    simulated: true
    zero_point: 27.5
    weight: 0.3
    own_nights: 1
    leave_out: 0.15
  - path: elasticc/alerts.avro
    metadata: elasticc/labels.csv
    form: packets
    about: Simulated ELAsTiCC alerts of young supernovae (LSST DESC)
    simulated: true
    weight: 5
    own_nights: 1
    leave_out: 0.3
  - path: deep_ia
    about: Real Ia of Pan-STARRS1, DES, SNLS and Foundation (Pantheon+, Scolnic et al. 2022)
    zero_point: 31.4
    weight: 4
    own_nights: 0.35
    shift: [0, 0.5]
    leave_out: 0.4
  - path: ztf_labelled/supernovae
    survey: ztf
    form: difference
    about: Real ZTF supernovae with spectroscopic types, by way of ALeRCE (Förster et al. 2021)
    leave_out: 0.15
  - path: ztf_labelled/tde_forced
    survey: ztf
    form: difference
    zero_point: 31.4
    about: ZTF forced photometry of tidal disruptions (Mummery et al. 2024)
    weight: 8
    leave_out: 0.15
  - path: ztf_labelled/tde_alerts
    survey: ztf
    form: difference
    about: Real ZTF alerts of tidal disruptions (Llamas Lanza et al. 2025)
    weight: 4
  - path: variables/ztf_agn
    survey: ztf
    form: total
    zero_point: 31.4
    weight: 1.5
    shift: [0, 4]
    about: ZTF forced photometry of spectroscopic AGN (Ward et al. 2024)
    leave_out: 0.15
  - path: variables/sdss_quasars
    survey: &sdss {name: sdss, bands: [u, g, r, i, z], wavelengths: [3550, 4690, 6170, 7480, 8930]}
    form: total
    shift: [-1, 2]
    about: SDSS Stripe 82 quasars (MacLeod et al. 2012)
    leave_out: 0.15
  - path: variables/sdss_rr_lyrae
    survey: *sdss
    form: total
    shift: [0, 4]
    about: SDSS Stripe 82 RR Lyrae stars (Sesar et al. 2010)
    leave_out: 0.15
  - path: variables/ztf_stars
    survey: ztf
    form: total
    shift: [2, 6]
    about: ZTF data-release curves of VSX variable stars (Watson et al. 2006)
    leave_out: 0.15
  - path: variables/ogle_dwarf_novae
    survey: {name: ogle, bands: [I], wavelengths: [7900]}
    form: total
    shift: [0, 4]
    about: OGLE dwarf novae in one band, given a flat spectrum (Mróz et al. 2015)
    leave_out: 0.15
unlabelled:
  - {path: broker_downloads/fink_rubin.parquet, leave_out: 0.5}
  - {path: broker_downloads/lasair_rubin_objects.tar.gz, leave_out: 0.5}
leave_out: demo
real_sky: true
features: deep
without_columns: [host_*, star_*]
prior: {Ia: 0.3, II: 0.13, Ibc: 0.06, IIn: 0.028, SLSN: 0.025, TDE: 0.035, KN: 0.002, AGN: 0.25, CV: 0.02, star: 0.15}
alerts:
  curves: 600000
  jitter: 0.7
  first_alert: 0.07
  whole: 0.2
  one_packet: 0.05
  without_limits: 0.2
  without_position: 0.4
  without_host: 0.55
  without_redshift: 0.65
  wrong_redshift: 0.1
  photometric_redshift: 0.7
  pace: {II: 0.08, Ibc: 0.06, IIn: 0.15, SLSN: 0.12, TDE: 0.25, KN: 0.15, AGN: 0.25, CV: 0.2, star: 0.1}
  visits:
    depths: {u: 23.4, g: 24.3, r: 24.0, i: 23.6, z: 23.0, y: 22.0}
    band_shares: {u: 0.08, g: 0.13, r: 0.23, i: 0.23, z: 0.19, y: 0.14}
    years: 0.35
    contrast: {SLSN: [2.7, 1.5], TDE: [-0.8, 1.2]}
    unresolved: [KN]
templates: {count: 96, passes: 1, sharpness: 0.2, folds: 3}
teacher: {networks: 4, dropout: 0.15}
trees:
  rounds: 70
  params: {max_depth: 5, learning_rate: 0.35, colsample_bytree: 0.2, min_child_weight: 5, subsample: 0.4, max_bin: 64}
forecast: {rounds: 100, curves: 250000}
held_out: 0.1
limits:
  - No labelled Rubin alert is among its training objects, and none of the figures above is from Rubin's sky. They
    are of simulations and of other surveys' Ia. On real Rubin alerts it has been checked against a few dozen
    catalogued AGN and not one supernova with a spectrum.
  - ZTF's objects have only g and r. Their other bands follow the mean spectrum of their class, and for IIn that
    is a guess. No IIn or CV is among the objects judged.
  - The prior is a choice, meant for reliable sources away from the Galactic plane. It gives TDE, SLSN and IIn more
    than their real share, so that they can be the likeliest class, and a kilonova two chances in a thousand.
  - How bright a template is under each kind of transient is assumed, not measured.
  - Its kilonovae are PLAsTiCC's, on that simulation's nights.
  - It has seen no asteroid and no artefact. A low reliability only moves its answer towards the prior.
