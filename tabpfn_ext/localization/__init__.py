"""LE-TabPFN: each query is predicted from its neighbours in TabPFN's own embedding."""
