fixed:
  type: deltaic
prompts:
  path:
    hint: the store's folder
    default: .deltaic
  threads:
    hint: 1 or more
    type: int
    default: 4
