operator_mappings:
  aten.mm.default: {kernel_type: MatMul, alternate_kernel_types: [Gemm], tc_input_count: 2}
  aten.view.default: {zero_cost: true}
  fused: {composite: true, sub_kernels: [Add, MatMul]}
