bloomery_module(protocol . m)
