"""Expressions in PyTorch, of the matrices a and b, the vector v, the images x and the kernels k."""

# Each of these gets formulas.
MIRRORED = """
a + b; a - 2 * b; 1 - a; a / b; 2 / a; -a; a**2; 2**a; a @ b.T; a.mm(b.t()); torch.matmul(a, v)
a.exp(); a.abs().log(); torch.sqrt(a * a + 1); (a * a + 1).rsqrt(); a.sin() * b.cos()
a.sum(); a.sum(0); a.sum(dim=1, keepdim=True); a.mean(axis=0, keepdims=True); a.logsumexp(1)
a.max(); a.max(1).values; a.min(dim=0, keepdim=True)[0]; torch.max(a, b); a.var(0); a.std()
a.var(1, unbiased=False); a.norm(); a.clamp(min=0); a.clamp(-0.5, 0.5); torch.where(a > 0, a, b)
a.masked_fill(b < 0, 0.0); a * (b > 0).float(); torch.einsum('ij,kj->ik', a, b)
a.view(-1); a.reshape(2, 6); a.unsqueeze(1); x.flatten(1); v.expand(3, 4); x.permute(0, 2, 3, 1)
x.transpose(1, 2).contiguous(); a[1]; a[:, 1:3]; a[[0, 0, 2]]; a[torch.arange(3), y]; a[a > 0]
torch.cat([a, b], dim=1); torch.stack([a, b]); a.chunk(2, 1)[1]; a.gather(1, y[:, None])
a.clone().mul_(b).add_(1); F.relu(a + b, inplace=True); a.double().float()
F.linear(a, b, v[:3]); F.embedding(y, a); F.dropout(a, 0.3); F.dropout(a, training=False)
F.dropout2d(x); F.dropout(a.T, 0.5); F.dropout(x.transpose(0, 2) + 1, inplace=True)
F.relu(a); torch.sigmoid(a); F.leaky_relu(a, 0.2); F.elu(a); F.gelu(a); F.silu(a); F.softplus(a)
F.softmax(a, dim=0); F.log_softmax(a, 1); a.softmax(-1)
F.conv2d(x, k); F.conv2d(x, k, v[:3], stride=2, padding=1); F.conv2d(x, k, padding='same')
F.conv1d(x[:, :, 0], k[:, :, 0], v[:3], padding=1); F.max_pool2d(x, 2); F.avg_pool2d(x, 2)
F.adaptive_avg_pool2d(x, 1); F.layer_norm(a, (4,), v, b[0]); F.layer_norm(x, (2, 4, 4))
F.batch_norm(a, None, None, v, v, training=True); F.batch_norm(x, None, None, v[:2], training=True)
F.batch_norm(a, torch.zeros(4), torch.ones(4), v); F.group_norm(x, 2, v[:2], v[2:])
F.mse_loss(a, b); F.mse_loss(a, b, reduction='sum'); F.l1_loss(a, b); F.smooth_l1_loss(a, b)
F.cross_entropy(a, y); F.cross_entropy(a, y, reduction='none'); F.cross_entropy(a.softmax(1), y)
F.nll_loss(a, y); F.binary_cross_entropy(a.sigmoid(), b.sigmoid())
F.binary_cross_entropy_with_logits(a, (b > 0).float())
a * b.detach(); a * b.data; a * a.max().item(); a + torch.randn_like(a); a * torch.rand(4)
"""

# Each of these has a step whose rule is PyTorch's own gradient.
ONE_STEP = """
F.mish(a); a.cumprod(0); a.sort(1)[0]; torch.linalg.svdvals(a); F.normalize(a); a.clone().atan_()
torch.add(a, b, alpha=2); F.cross_entropy(a, y, label_smoothing=0.1)
F.conv2d(x, k, padding=2, dilation=2); F.embedding(y, a, padding_idx=0); F.interpolate(x, size=5)
F.max_pool2d(x.relu(), 2); a.relu().min(1).values; a.relu().clamp(min=0)
F.scaled_dot_product_attention(a, b, b, is_causal=True); F.gelu(a, approximate='tanh')
F.alpha_dropout(a.T, training=True); F.rrelu(x.transpose(0, 2), training=True)
"""


def cases(text):
    return [case.strip() for case in text.strip().replace("\n", ";").split(";")]
