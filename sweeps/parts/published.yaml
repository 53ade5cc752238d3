# The paper's datasets with their splits as published, so that scores compare with the paper's. This keeps training
# examples that are in dev or test too, such as 26 of CSAbstruct's 226 test abstracts. By default they are left out.
datasets:
  nips: {as_published: true}
  aan: {as_published: true}
  sind: {as_published: true}
  rocstories: {as_published: true}
  csabstruct: {as_published: true}
  anli: {as_published: true}
