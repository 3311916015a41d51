# In figures, these algorithms get the colours that are easiest to tell apart, in this order.
[q_learning, sarsa, expected_sarsa, double_q, mc_control, mc_gpi, mc_eval, dyna_q]
