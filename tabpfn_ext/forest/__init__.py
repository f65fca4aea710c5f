"""Our own variant: base models, refined by TabPFN in the leaves of randomised trees."""
