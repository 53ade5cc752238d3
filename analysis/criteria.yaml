# DiscoEval's comparison of learning criteria.
title: Learning criteria
optional: true
labels:
  encoder: {nsp: NSP, nsp_nl: NSP + NL, nsp_spp: NSP + SPP, nsp_sdt: NSP + SDT, nsp_nl_spp: NSP + NL + SPP,
            nsp_all: All four}
  probe: {SP: SP, BSO: BSO, DC: DC, SSP: SSP, PDTB-E: PDTB-E, PDTB-I: PDTB-I, RST: RST, DiscoEval: Average}
scores:
  groups: {from: criteria, average: discoeval}
  overall: {from: groups, where: {probe: DiscoEval}}
tables:
  learning_criteria:
    title: DiscoEval by learning criteria
    from: groups
    rows: encoder
    panels: probe
    draw: points
    unit: Accuracy (%)
findings:
  - claim: NL with SPP does best, and all the criteria together do not.
    rules:
      - says: NSP + NL + SPP has the highest average
        left: {from: overall, where: {encoder: nsp_nl_spp}}
        right: {from: overall, where: {encoder: [nsp, nsp_nl, nsp_spp, nsp_sdt, nsp_all]}}
        above: 0
        min_pairs: 5
